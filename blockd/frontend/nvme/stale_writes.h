/* Keeps invariant 4 on a transport that can deliver a command long after its host has given up on
 * it. docs/architecture.md has the argument, under "Writes that wait in a socket". */
#pragma once

#include <stdint.h>

#include "common/list.h"

enum {
    STALE_GUARD_MARKS = 4096
};

/* A session's state, which its worker owns. Time is counted in epochs: a new one begins whenever a
 * host is asked to show that it still uses a controller. */
struct stale_guard {
    uint64_t epoch;
    struct list held; /* changes that wait for their hosts to show that, oldest first */
    /* For each hash of a block's address: in which epoch it last changed, and through which
     * controller. */
    uint64_t marks[STALE_GUARD_MARKS];
};

/* free() frees it. */
struct stale_guard *stale_guard_new(void);
