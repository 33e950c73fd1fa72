/* Lets one thread wait until another has done something. Once open, it stays open. The waiter may
 * free it as soon as a wait has succeeded. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "common/clock.h"

#define LATCH_FOREVER UINT64_MAX

/* We do not use a semaphore, because ThreadSanitizer does not see its timed wait. */
struct latch {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    bool is_open;
};

static inline void latch_init(struct latch *latch)
{
    *latch = (struct latch){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false};
}

static inline void latch_open(struct latch *latch)
{
    pthread_mutex_lock(&latch->lock);
    latch->is_open = true;
    pthread_cond_broadcast(&latch->opened);
    pthread_mutex_unlock(&latch->lock);
}

/* Returns whether it opened before monotonic_ms() reached the deadline. */
static inline bool latch_wait(struct latch *latch, uint64_t deadline_ms)
{
    struct timespec deadline = timespec_from_ms(deadline_ms);
    int late = 0;

    pthread_mutex_lock(&latch->lock);
    while (!latch->is_open && !late)
        late = pthread_cond_clockwait(&latch->opened, &latch->lock, CLOCK_MONOTONIC, &deadline);
    bool is_open = latch->is_open;
    pthread_mutex_unlock(&latch->lock);
    return is_open;
}
