/* A pool's thread that fills its copies from any local pool, sparsely, with one IO at a time.
 * Tenants take turns, and so do the copies of each. Between steps it rests, as the pools'
 * schedulers say. Any thread may call these functions. */
#pragma once

#include "blockd/store/pool.h"

/* Makes the target's ID.part anew, all zeros, and opens it. A cancelled copy may still write to an
 * earlier ID.part. */
typedef int copier_part_opener(struct pool *pool, const struct volume_shape *target,
                               struct store **store);

int copier_new(struct pool *pool, copier_part_opener *open_part, struct copier **copier);

/* Drops the unfinished copies, and so closes their sources in other pools. Only copier_free() may
 * follow. Both accept NULL. */
void copier_stop(struct copier *copier);
void copier_free(struct copier *copier);

/* Starts the copy unless it is under way, and waits for it as prepare_copy() does. After 0, ID.part
 * is complete and durable. Returns -EBUSY if there are too many copies. */
int copier_fill_part(struct copier *copier, const struct copy_request *request,
                     uint64_t deadline_ms, unsigned *percent);

/* Implements abort_copies(): cancels the copies, and calls `remove` with each target's ID. One more
 * slice may still be written to a cancelled copy's target. */
void copier_abort(struct copier *copier, const char *target_id,
                  void (*remove)(struct pool *pool, const char *id));

/* Other background work for the same thread, which nobody waits for. */
struct chore {
    bool (*step)(struct chore *chore); /* returns whether there is more to do */
    void (*end)(struct chore *chore);  /* does whatever is left at once, and frees the chore */
    struct list link;
};

/* Chores free space. So one is ended at once if there are too many, if the pool is running low, or
 * if the copier stops. */
void copier_add_chore(struct copier *copier, struct chore *chore);
