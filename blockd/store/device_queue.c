#include "blockd/store/device_queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/lock.h"

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list queues = {&queues, &queues};

struct device_queue *device_queue_get(const char *name, uint32_t depth)
{
    LOCKED(&queues_lock);

    list_for_each (struct device_queue, queue, &queues, link) {
        if (*name && strcmp(queue->name, name) == 0) {
            queue->users++;
            return queue;
        }
    }
    struct device_queue *queue = aligned_alloc(alignof(struct device_queue), sizeof(*queue));
    if (!queue)
        return NULL;
    /* The other half is for the filesystem's log, background work and other programs. */
    *queue = (struct device_queue){.most_requests = depth / 2, .users = 1};
    queue->phase = queue->answered = device_now() - device_stamp_at(NS_PER_SECOND);
    snprintf(queue->name, sizeof(queue->name), "%s", name);
    list_append(&queues, &queue->link);
    return queue;
}

void device_queue_put(struct device_queue *queue)
{
    LOCKED(&queues_lock);

    if (!queue || --queue->users)
        return;
    list_remove(&queue->link);
    free(queue);
}

/* Another worker may have read the clock a little later, so `then` can be a little ahead. */
static bool is_within(device_stamp then, device_stamp now, uint32_t ms)
{
    return (now & ~1U) - (then & ~1U) + 2 * ms < 4 * ms;
}

static unsigned shift_of(device_stamp stamp)
{
    return (stamp & 1) * 32;
}

device_stamp device_queue_enter(struct device_queue *queue, uint32_t requests, device_stamp now,
                                struct io_uring_sqe *entry)
{
    device_stamp phase = RELAXED_LOAD(&queue->phase), began = now | (phase & 1);
    uint64_t before = atomic_fetch_add_explicit(
        &queue->requests, (uint64_t)requests << shift_of(phase), memory_order_relaxed);
    uint32_t newer = before >> shift_of(phase), older = before >> shift_of(~phase);
    bool is_phase_over = !is_within(phase, now, DEVICE_QUICK_MS);

    if (is_phase_over && !older)
        atomic_compare_exchange_strong(&queue->phase, &phase, began ^ 1);
    if ((is_phase_over && older) || (uint64_t)older + newer + requests > queue->most_requests ||
        !is_within(RELAXED_LOAD(&queue->answered), now, DEVICE_QUICK_MS))
        entry->flags |= IOSQE_ASYNC;
    return began;
}

void device_queue_leave(struct device_queue *queue, uint32_t requests, device_stamp began)
{
    atomic_fetch_sub_explicit(&queue->requests, (uint64_t)requests << shift_of(began),
                              memory_order_relaxed);
}

/* An answer changes nothing if an IO that began as late, or a little later, has been answered. */
void device_queue_note_answer(struct device_queue *queue, device_stamp began)
{
    began &= ~1U;
    if (RELAXED_LOAD(&queue->answered) - began > device_stamp_at(DEVICE_QUICK_MS * NS_PER_MS))
        RELAXED_STORE(&queue->answered, began);
}

bool device_queue_needs_answer(struct device_queue *queue, device_stamp now)
{
    return !is_within(RELAXED_LOAD(&queue->answered), now, DEVICE_QUICK_MS / 2);
}
