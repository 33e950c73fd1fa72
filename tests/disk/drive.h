/* A simulated drive with a volatile cache. It takes the place of the engine's device.c, and serves
 * the requests that the engine gives to io_uring. */
#pragma once

#include <liburing.h>
#include <stdbool.h>

#include "common/units.h"

#define DRIVE_MAX_BYTES (36 * MIB)
#define DRIVE_JUNK 0xdb /* what is on a new drive */

struct drive {
    uint64_t bytes;
    uint32_t sector_bytes;
    bool is_direct, is_sparse;

    /* One in so many requests fails; 0 means none. A write that fails may be done in part. */
    unsigned failure_odds, flush_failure_odds;
    bool is_full_below;     /* writes to the holes of a sparse file fail */
    bool is_cut_off;        /* nothing works, and no request takes effect */
    bool has_lost_cache;    /* by a flush that has failed */
    uint64_t unreadable[2]; /* blocks that fail reads until they are written; or 0 */
    uint64_t unwritable;    /* durable writes to it fail and drop the cache; or 0 */

    bool has_slow_journal;
    void (*before_superblock)(void); /* if set, it is called as a write to one takes effect */

    uint8_t *contents; /* what a read would return */
};

extern struct drive drive;

/* Starts again with junk everywhere, and those settings. */
void drive_reset(struct drive settings);

/* Of each write that is not durable yet, all, nothing or some sectors are left. */
void drive_lose_cache(void);

/* Whether a power cut would leave the block as it is. */
bool drive_is_durable(uint64_t block);

/* Changes a block behind the engine's back, durably. */
void drive_replace_block(uint64_t block, const void *bytes);

static inline void *drive_block(uint64_t block)
{
    return drive.contents + block * 4096;
}

/* For world.c. */
int64_t drive_usual_ns(const struct io_uring_sqe *entry);

/* Both return the request's result. */
int drive_take_effect(const struct io_uring_sqe *entry);
int drive_complete(const struct io_uring_sqe *entry, int result);
