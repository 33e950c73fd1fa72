/* Grace periods, as in Linux's sleepable RCU. An IO looks at the map without a lock, and uses the
 * clusters that it has found there, between reader_enter() and reader_leave(). It must not wait for
 * anything but the device meanwhile. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "blockd/ring.h"

enum {
    LANES = 16 /* threads in different lanes share no cache line */
};

struct readers {
    _Atomic uint64_t phase;
    struct {
        alignas(64) atomic_uint in_phase[2];
    } lanes[LANES];
};

unsigned lane_of_this_thread(void);

static inline atomic_uint *reader_enter(struct readers *readers, unsigned lane)
{
    for (;;) {
        uint64_t phase = readers->phase;
        atomic_uint *count = &readers->lanes[lane].in_phase[phase % 2];

        ++*count;
        if (readers->phase == phase)
            return count;
        --*count;
    }
}

static inline void reader_leave(atomic_uint **count)
{
    if (*count)
        --**count;
    *count = NULL;
}

/* Stays a reader to the end of the scope. */
#define AS_READER(readers)                                                                         \
    AUTO(reader_leave) UNUSED atomic_uint *reader = reader_enter(readers, lane_of_this_thread())

/* Blocks until all who are readers now have left, and looks for that every `poll_ns`. */
void readers_await(struct readers *readers, struct ring *ring, int64_t poll_ns);
