/* A thread of the pool, with a ring of its own. */
#pragma once

#include "blockd/ring.h"

struct disk;

struct background {
    struct disk *disk;
    const char *name;
    /* Does what is due. Returns the time at which to be called again, unless it is woken first. */
    int64_t (*work)(struct disk *disk, struct ring *ring);

    pthread_t thread;
    bool is_started;
    struct ring *ring; /* under the pool's lock; NULL unless the thread can be woken */
};

int background_start(struct background *background);
void background_wake_locked(struct background *background);

/* Call it once the pool's `is_closing` is set. It also wakes the stalled tasks, of which the thread
 * may be one. */
void background_join(struct background *background);
