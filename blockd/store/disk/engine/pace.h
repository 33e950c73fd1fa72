/* Keeps one object from outrunning the pool's threads. Otherwise it could fill the journal before a
 * checkpoint has ended, or retire all free space before the reclaimer gets to it, and every other
 * object would wait too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk;

struct pace {
    /* What it has added to the next checkpoint. */
    uint64_t generation;
    uint64_t pages, records;

    /* Its clusters in the reclaimer's round that is running, and in the next. */
    struct churn {
        uint64_t round;
        int64_t retired;
        int64_t taken; /* while it had retired clusters that were not free yet */
    } churns[2];
};

/* Counts one record. */
void pace_count_locked(struct disk *disk, struct pace *pace, uint64_t pages, int64_t taken,
                       int64_t retired);

bool pace_outruns_checkpoint_locked(const struct disk *disk, const struct pace *pace);
bool pace_outruns_freeing_locked(const struct disk *disk, const struct pace *pace);
