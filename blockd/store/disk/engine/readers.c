#include "blockd/store/disk/engine/readers.h"

#include "blockd/store/disk/engine/task.h"

unsigned lane_of_this_thread(void)
{
    static atomic_uint threads;
    static _Thread_local unsigned number;

    if (!number)
        number = ++threads;
    return number % LANES;
}

static bool has_readers(struct readers *readers, uint64_t phase)
{
    for (unsigned lane = 0; lane < LANES; lane++) {
        if (readers->lanes[lane].in_phase[phase % 2])
            return true;
    }
    return false;
}

/* A phase ends only when the phase before it has no readers left. */
void readers_await(struct readers *readers, struct ring *ring, int64_t poll_ns)
{
    uint64_t phase = readers->phase;

    for (uint64_t goal = phase + 2; phase < goal; phase = readers->phase) {
        if (has_readers(readers, phase - 1))
            task_sleep(ring, poll_ns);
        else
            atomic_compare_exchange_strong(&readers->phase, &phase, phase + 1);
    }
}
