/* Lets one thread wait until another has done something. Once open, it stays open. The waiter may
 * free it as soon as a wait has succeeded. */
#pragma once

#include <errno.h>
#include <semaphore.h>
#include <stdbool.h>

#include "common/clock.h"

#define LATCH_FOREVER UINT64_MAX

struct latch {
    sem_t semaphore;
};

static inline void latch_init(struct latch *latch)
{
    sem_init(&latch->semaphore, 0, 0);
}

static inline void latch_open(struct latch *latch)
{
    sem_post(&latch->semaphore);
}

/* Returns whether it opened before monotonic_ms() reached the deadline. */
static inline bool latch_wait(struct latch *latch, uint64_t deadline_ms)
{
    struct timespec deadline = timespec_from_ms(deadline_ms);

    while (sem_clockwait(&latch->semaphore, CLOCK_MONOTONIC, &deadline) < 0) {
        if (errno != EINTR)
            return false;
    }
    sem_post(&latch->semaphore);
    return true;
}
