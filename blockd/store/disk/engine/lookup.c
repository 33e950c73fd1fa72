/* Finding objects, and opening them for IO. */
#include "blockd/store/disk/engine/io/piece.h"
#include "common/index.h"

int disk_find(struct disk *disk, const char *name, struct disk_object *description)
{
    LOCKED(&disk->names_lock);
    const struct object *object = directory_find(&disk->directory, name);

    if (object)
        *description = object_describe(object);
    return object ? 0 : -ENOENT;
}

struct listing {
    const char *after;
    struct disk_object *objects;
    size_t count, capacity;
};

static void add_to_listing(void *object, void *context)
{
    struct listing *listing = context;

    if (listing->count < listing->capacity && strcmp(object, listing->after) > 0)
        listing->objects[listing->count++] = object_describe(object);
}

size_t disk_list(struct disk *disk, const char *after, struct disk_object *objects, size_t capacity)
{
    char after_copy[DISK_NAME_SIZE] = ""; /* `after` may lie in `objects` */
    struct listing listing = {after_copy, objects, .capacity = capacity};
    LOCKED(&disk->names_lock);

    memcpy(after_copy, after, strnlen(after, DISK_NAME_SIZE - 1));
    index_for_each(&disk->directory.names, add_to_listing, &listing);
    return listing.count;
}

static struct object_store *object_store_of(struct store *store)
{
    return CONTAINER_OF(store, struct object_store, store);
}

/* disk_open() has waited for all IO of a killed process. */
static bool is_held(UNUSED struct store *store)
{
    return false;
}

static int sync_store(struct store *store)
{
    struct ring ring;
    int r = blocking_ring_init(&ring);

    if (r < 0)
        return r;
    r = flush_run(object_store_of(store)->disk, &ring);
    ring_destroy(&ring);
    return r;
}

static uint64_t skip_holes(struct store *store, uint64_t offset)
{
    struct object_store *self = object_store_of(store);
    uint64_t index = offset / DISK_CLUSTER_BYTES;
    AS_READER(&self->disk->readers);

    while (index < INDEX_END) {
        struct spot spot = tree_find(self->object, index);

        if (spot.leaf || spot.is_lost)
            break;
        index = spot.end;
    }
    return MAX(offset, MIN(index, INDEX_END) * DISK_CLUSTER_BYTES);
}

static void watch_cache(struct store *store, struct cache_watcher *watcher)
{
    struct object_store *self = object_store_of(store);
    LOCKED(&self->disk->lock);

    if (self->watcher)
        list_remove(&self->watch_link);
    self->watcher = watcher;
    if (watcher)
        list_append(&self->disk->watched_stores, &self->watch_link);
}

static void close_store(struct store *store)
{
    struct object_store *self = object_store_of(store);

    watch_cache(store, NULL);
    object_release(self->disk, self->object);
    free(self);
}

int disk_open_store(struct disk *disk, const char *name, struct store **store)
{
    struct object_store *self = malloc(sizeof(*self));

    if (!self)
        return -ENOMEM;
    *self = (struct object_store){
        .store = {.submit = store_submit,
                  .is_held = is_held,
                  .sync = sync_store,
                  .watch_cache = watch_cache,
                  .close = close_store,
                  .skip_holes = skip_holes},
        .disk = disk,
        .object = object_acquire(disk, name),
    };
    int r = self->object ? disk->failure : -ENOENT;
    if (r == 0 && self->object->is_damaged && disk->is_writable)
        r = STORE_DAMAGED;
    if (r < 0)
        close_store(&self->store);
    else
        *store = &self->store;
    return r;
}
