/* Bounded polling: `do { ... } while (not_yet && patience_wait(&patience));` */
#pragma once

#include <stdbool.h>

#include "common/clock.h"

struct patience {
    uint64_t deadline_ms;
    unsigned pause_ms;
};

static inline struct patience patience_for(unsigned seconds, unsigned pause_ms)
{
    return (struct patience){monotonic_ms() + seconds * UINT64_C(1000), pause_ms};
}

/* Pauses before the next try, or returns false because the time is up. */
static inline bool patience_wait(const struct patience *patience)
{
    struct timespec pause = timespec_from_ms(patience->pause_ms);

    if (monotonic_ms() >= patience->deadline_ms)
        return false;
    nanosleep(&pause, NULL);
    return true;
}
