#pragma once

#include <signal.h>

#include "common/macros.h"

/* Has the first SIGINT, SIGTERM or SIGHUP call the handler. If the same signal comes again, it ends
 * the program, in case the clean-up hangs. A signal that is ignored, as under nohup, stays so. */
static inline void catch_ending_signals(void (*handler)(int))
{
    const struct sigaction catch = {.sa_handler = handler, .sa_flags = SA_RESETHAND};
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};

    for (size_t i = 0; i < ARRAY_COUNT(signals); i++) {
        if (signal(signals[i], SIG_IGN) != SIG_IGN)
            sigaction(signals[i], &catch, NULL);
    }
}
