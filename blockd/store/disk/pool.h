/* Declarations shared by the files of the disk pool. */
#pragma once

#include "blockd/store/disk/engine/disk.h"
#include "blockd/store/entries.h"

struct disk_pool {
    struct pool pool;
    struct disk *disk;
    struct device_queue *queue; /* or NULL */
};

static inline struct disk *pool_disk(struct pool *pool)
{
    return CONTAINER_OF(pool, struct disk_pool, pool)->disk;
}

/* pool.c */
extern const struct pool_ops disk_pool_ops;

/* The engine refuses every change with STORE_DAMAGED once its device has been cut short. This turns
 * that into -EIO, since it is the pool that has failed, and not one volume. */
int disk_pool_result(struct pool *pool, int status);

/* Returns STORE_DAMAGED if the object is damaged, or is shorter than `least_bytes`. */
int disk_pool_find_whole(struct pool *pool, const char *name, uint64_t least_bytes,
                         struct disk_object *object);

/* copy.c */
int disk_pool_open_part(struct pool *pool, const struct volume_shape *target, struct store **store);
int disk_pool_open_copy_source(struct pool *pool, const struct copy_request *request,
                               struct store **store, uint64_t *data_bytes);
int disk_pool_prepare_copy(struct pool *pool, const struct copy_request *request,
                           uint64_t deadline_ms, unsigned *percent);
int disk_pool_prepare_group(struct pool *pool, const struct copy_request *requests, size_t count);
int disk_pool_commit_copy(struct pool *pool, const char *target_id);
void disk_pool_abort_copies(struct pool *pool, const char *target_id);
