/* Walks over whole maps: for their space, and for their differences. A walk is a reader for one
 * leaf at a time, so it holds up neither IO nor freeing. */
#include "blockd/store/disk/engine/state.h"

/* In pages, of which a cluster has FRAME_PAGES. */
struct tally {
    int64_t held, exclusive;
    int64_t writable; /* nodes, and own clusters, that need no new space to be changed */
    uint64_t data_blocks;
    uint64_t counted_until; /* the index up to which the nodes above private leaves are counted */
};

static void count_entry(struct disk *disk, const struct spot *spot, struct map_entry entry,
                        struct tally *tally)
{
    bool is_writable = entry_is_writable(disk, spot, entry);
    bool owns_base =
        entry.base && spot->is_private && space_references(&disk->space, entry.base) == 1;

    tally->data_blocks += __builtin_popcount(entry.own_mask | entry.base_mask);
    tally->held += (!!entry.own + !!entry.base) * FRAME_PAGES;
    tally->exclusive += (is_writable + owns_base) * FRAME_PAGES;
    tally->writable += is_writable * FRAME_PAGES;
}

static void count_private_path(const struct object *object, uint64_t index, struct tally *tally)
{
    const struct node *root = object->root;

    for (unsigned level = 0; root && level <= root->level; level++)
        tally->writable += index - index % level_span(level) >= tally->counted_until;
    tally->counted_until = index + 1;
}

/* Returns the index at which to go on. */
static uint64_t count_leaf(struct disk *disk, const struct object *object, uint64_t index,
                           struct tally *tally)
{
    AS_READER(&disk->readers);
    struct spot spot = tree_find(object, index);

    if (!spot.leaf)
        return spot.end;
    tally->held++;
    tally->exclusive += spot.is_private;
    if (spot.is_private)
        count_private_path(object, index, tally);
    leaf_prefetch(disk, spot.leaf);
    for (; index < spot.end; index++)
        count_entry(disk, &spot, tree_read_entry(disk, &spot, index), tally);
    return spot.end;
}

static struct tally count_object(struct disk *disk, const struct object *object)
{
    struct tally tally = {0};

    for (uint64_t index = 0; index < INDEX_END;)
        index = count_leaf(disk, object, index, &tally);
    return tally;
}

int disk_measure(struct disk *disk, const char *name, struct disk_usage *usage)
{
    struct object *object = object_acquire(disk, name);

    if (!object)
        return -ENOENT;
    struct tally tally = count_object(disk, object);
    *usage = (struct disk_usage){tally.data_blocks * BLOCK_BYTES, tally.held * COPIES * BLOCK_BYTES,
                                 tally.exclusive * COPIES * BLOCK_BYTES};
    object_release(disk, object);
    return 0;
}

/* It lets go of the lock while it counts. What is writable stays so until the object is shared
 * again. So the count may be too low if there are writes meanwhile, and is never too high. */
static void trim_reserve_locked(struct disk *disk, struct object *object)
{
    uint64_t share_count = object->share_count;

    object->users++;
    pthread_mutex_unlock(&disk->lock);
    struct tally tally = count_object(disk, object);
    pthread_mutex_lock(&disk->lock);
    if (object->share_count == share_count && !object->is_gone) {
        int64_t needed = MAX(thick_pages_for(object->size_bytes) - tally.writable, 0);

        object_set_reserve_locked(disk, object, MIN(object->reserved_pages, needed));
    }
    object_release_locked(object);
}

static void survey_page(struct disk *disk, size_t page, const struct stack *families)
{
    LOCKED(&disk->lock);

    for (size_t i = 0; disk->directory.pages[page] && i < PAGE_OBJECTS; i++) {
        struct object *object = disk->directory.pages[page]->objects[i];

        if (!object || object->is_damaged || (families && !stack_has(families, object->family)))
            continue;
        fold_later_locked(disk, object);
        if (object->thick)
            trim_reserve_locked(disk, object);
    }
}

static size_t count_directory_pages(struct disk *disk)
{
    LOCKED(&disk->lock);

    return directory_page_count(&disk->directory);
}

void survey_families(struct disk *disk, const struct stack *families)
{
    for (size_t page = count_directory_pages(disk); page-- && !disk->is_closing;)
        survey_page(disk, page, families);
}

struct comparison {
    struct disk *disk;
    const struct object *object, *since;
    uint64_t offset, end;
    struct disk_range *ranges;
    size_t count, capacity;
};

static uint32_t cluster_of_block(struct map_entry entry, unsigned block)
{
    if (entry.own_mask >> block & 1)
        return entry.own;
    return entry.base_mask >> block & 1 ? entry.base : 0;
}

/* Ends the comparison if the block needs a range and there is none left. */
static void add_block(struct comparison *comparison)
{
    struct disk_range *next = comparison->ranges + comparison->count;

    if (comparison->count && next[-1].offset + next[-1].bytes == comparison->offset)
        next[-1].bytes += BLOCK_BYTES;
    else if (comparison->count < comparison->capacity)
        comparison->ranges[comparison->count++] =
            (struct disk_range){comparison->offset, BLOCK_BYTES};
    else
        comparison->end = comparison->offset;
}

/* Two objects have the same data wherever they have the same block of the device. */
static int compare_leaves(struct comparison *comparison)
{
    struct disk *disk = comparison->disk;
    uint64_t index = comparison->offset / DISK_CLUSTER_BYTES;
    AS_READER(&disk->readers);
    struct spot new = tree_find(comparison->object, index);
    struct spot old =
        comparison->since ? tree_find(comparison->since, index) : (struct spot){.end = UINT64_MAX};
    uint64_t end = MIN(MIN(new.end, old.end), howmany(comparison->end, DISK_CLUSTER_BYTES)) *
                   DISK_CLUSTER_BYTES;

    if (new.is_lost || old.is_lost)
        return STORE_DAMAGED;
    if (new.leaf == old.leaf)
        comparison->offset = end;
    for (; comparison->offset < MIN(end, comparison->end); comparison->offset += BLOCK_BYTES) {
        unsigned block = comparison->offset / BLOCK_BYTES % CLUSTER_BLOCKS;

        index = comparison->offset / DISK_CLUSTER_BYTES;
        if (cluster_of_block(tree_read_entry(disk, &new, index), block) !=
            cluster_of_block(tree_read_entry(disk, &old, index), block))
            add_block(comparison);
    }
    return 0;
}

int disk_find_changes(struct disk *disk, const char *name, const char *since, uint64_t offset,
                      struct disk_range *ranges, size_t capacity)
{
    struct object *object = object_acquire(disk, name),
                  *old = since ? object_acquire(disk, since) : NULL;
    struct disk_object description = {0};
    int r = object && (old || !since) ? disk_find(disk, name, &description) : -ENOENT;
    struct comparison comparison = {disk,
                                    object,
                                    old,
                                    offset - offset % BLOCK_BYTES,
                                    description.size_bytes,
                                    ranges,
                                    .capacity = MIN(capacity, INT32_MAX)};

    while (r == 0 && comparison.offset < comparison.end)
        r = compare_leaves(&comparison);
    object_release(disk, object);
    object_release(disk, old);
    return r ?: (int)comparison.count;
}
