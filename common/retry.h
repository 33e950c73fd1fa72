/* Bounded polling: `do { ... } while (not_yet && retry_wait(&retry));` */
#pragma once

#include <stdbool.h>

#include "common/clock.h"

struct retry {
    uint64_t deadline_ms;
    unsigned pause_ms;
};

static inline struct retry retry_for(unsigned seconds, unsigned pause_ms)
{
    return (struct retry){monotonic_ms() + seconds * UINT64_C(1000), pause_ms};
}

/* Pauses before the next try, or returns false because the time is up. */
static inline bool retry_wait(const struct retry *retry)
{
    struct timespec pause = timespec_from_ms(retry->pause_ms);

    if (monotonic_ms() >= retry->deadline_ms)
        return false;
    nanosleep(&pause, NULL);
    return true;
}
