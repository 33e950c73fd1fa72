/* A disk pool keeps each volume and snapshot in an object of the engine, named by its ID. */
#include "blockd/store/disk/pool.h"

#include <stdio.h>
#include <string.h>

#include "blockd/store/copier.h"
#include "blockd/store/device_queue.h"
#include "common/clock.h"

enum {
    /* Enough for a small deletion to show in the pool's space when it is answered. */
    FREEING_WAIT_MS = 250,
    /* Of one call to the engine. A list costs it as much however few objects it returns. */
    OBJECTS_AT_ONCE = 1024,
    RANGES_AT_ONCE = 64,
};

int disk_pool_result(struct pool *pool, int status)
{
    return status == STORE_DAMAGED && !pool_works(pool) ? -EIO : status;
}

int disk_pool_find_whole(struct pool *pool, const char *name, uint64_t least_bytes,
                         struct disk_object *object)
{
    int r = disk_find(pool_disk(pool), name, object);

    return r == 0 && (object->is_damaged || object->size_bytes < least_bytes) ? STORE_DAMAGED : r;
}

static int find_volume(struct pool *pool, const char *volume_id, uint64_t *size_bytes)
{
    struct disk_object object;
    int r = disk_pool_find_whole(pool, volume_id, 0, &object);

    if (r == 0)
        *size_bytes = object.size_bytes;
    return r;
}

static int create_volume(struct pool *pool, const struct volume_shape *volume)
{
    return disk_pool_result(
        pool, disk_create(pool_disk(pool), volume->id, volume->size_bytes, volume->thick));
}

static void await_freeing(struct pool *pool)
{
    disk_await_freeing(pool_disk(pool), monotonic_ms() + FREEING_WAIT_MS);
}

static int destroy_volume(struct pool *pool, const char *volume_id)
{
    struct disk *disk = pool_disk(pool);
    bool existed = disk_find(disk, volume_id, &(struct disk_object){0}) == 0;
    int r = disk_delete(disk, volume_id);

    if (r == 0 && existed)
        await_freeing(pool);
    return disk_pool_result(pool, r);
}

static int rename_volume(struct pool *pool, const char *from_id, const char *to_id)
{
    int r = disk_rename(pool_disk(pool), from_id, to_id);

    return r == -ENOENT ? 0 : disk_pool_result(pool, r);
}

/* Returns false if the list is full. */
static bool add_entry(const struct disk_object *object, const char *after_id,
                      struct pool_entry *entries, size_t *count, size_t capacity)
{
    char id[ID_SIZE];
    const char *suffix = pool_split_own_name(object->name, id);

    if (!suffix || strcmp(id, after_id) <= 0)
        return true;
    struct pool_entry *entry = pool_entry_for(id, entries, count, capacity);
    if (entry && *suffix) {
        entry->has_uncommitted_copy = true;
    } else if (entry) {
        entry->has_data = true;
        entry->is_damaged = object->is_damaged;
        entry->size_bytes = object->size_bytes;
    }
    return entry;
}

static int list_volumes(struct pool *pool, const char *after_id, struct pool_entry *entries,
                        size_t capacity)
{
    struct disk_object objects[OBJECTS_AT_ONCE];
    char after[DISK_NAME_SIZE];
    size_t count = 0, found;

    snprintf(after, sizeof(after), "%s", after_id);
    while ((found = disk_list(pool_disk(pool), after, objects, OBJECTS_AT_ONCE))) {
        for (size_t i = 0; i < found; i++) {
            if (!add_entry(&objects[i], after_id, entries, &count, capacity))
                return count;
        }
        memcpy(after, objects[found - 1].name, sizeof(after));
    }
    return count;
}

static int open_volume(struct pool *pool, const struct volume_shape *volume,
                       UNUSED uint32_t block_bytes, struct store **store)
{
    return disk_pool_find_whole(pool, volume->id, volume->size_bytes, &(struct disk_object){0})
               ?: disk_open_store(pool_disk(pool), volume->id, store);
}

static int find_changes(struct pool *pool, const char *id, const char *since_id, uint64_t offset,
                        struct pool_range *ranges, size_t capacity)
{
    struct disk_range found[RANGES_AT_ONCE];
    size_t count = 0;

    while (count < capacity) {
        size_t wanted = MIN(capacity - count, RANGES_AT_ONCE);
        int r = disk_find_changes(pool_disk(pool), id, since_id, offset, found, wanted);

        if (r < 0)
            return r;
        for (int i = 0; i < r; i++)
            ranges[count++] = (struct pool_range){found[i].offset, found[i].bytes};
        if ((size_t)r < wanted)
            break;
        offset = found[r - 1].offset + found[r - 1].bytes;
    }
    return count;
}

static int count_usage(struct pool *pool, const char *id, struct pool_usage *usage)
{
    struct disk_usage found;
    int r = disk_measure(pool_disk(pool), id, &found);

    if (r == 0)
        *usage = (struct pool_usage){found.data_bytes, found.held_bytes, found.exclusive_bytes};
    return r;
}

static int weigh(struct pool *pool, const char *id, struct pool_scales *scales, uint64_t *bytes)
{
    return disk_weigh(pool_disk(pool), id, scales->number, bytes);
}

static void probe(struct pool *pool)
{
    disk_probe(pool_disk(pool));
}

static int measure_space(struct pool *pool, struct pool_space *space)
{
    struct disk_status status;

    disk_describe(pool_disk(pool), &status);
    if (status.failure)
        return status.failure;
    space->total_bytes = status.total_bytes;
    space->free_bytes = status.free_bytes;
    space->unmappable_bytes = status.unmappable_bytes;
    return 0;
}

static void close_pool(struct pool *pool)
{
    struct disk_pool *self = CONTAINER_OF(pool, struct disk_pool, pool);

    copier_free(pool->copier);
    disk_close(self->disk);
    device_queue_put(self->queue);
    free(self);
}

const struct pool_ops disk_pool_ops = {
    .create = create_volume,
    .destroy = destroy_volume,
    .prepare_copy = disk_pool_prepare_copy,
    .open_copy_source = disk_pool_open_copy_source,
    .prepare_group = disk_pool_prepare_group,
    .commit_copy = disk_pool_commit_copy,
    .abort_copies = disk_pool_abort_copies,
    .rename = rename_volume,
    .find = find_volume,
    .list = list_volumes,
    .find_changes = find_changes,
    .count_usage = count_usage,
    .weigh = weigh,
    .settle_space = await_freeing,
    .open = open_volume,
    .probe = probe,
    .space = measure_space,
    .close = close_pool,
};
