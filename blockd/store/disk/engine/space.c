#include "blockd/store/disk/engine/space.h"

enum {
    ALL_PAGES = (1 << FRAME_PAGES) - 1,
    SLACK_MIN_CLUSTERS = 16,
    SLACK_MAX_CLUSTERS = 1024,
    CLUSTERS_PER_SLACK = 256,
};

int space_grow(struct space *space, uint32_t end)
{
    int r = bitset_reserve(&space->free, end) ?: bitset_reserve(&space->frames_with_room, end);

    for (size_t i = 0; r == 0 && i < howmany((uint64_t)end, CHUNK_CLUSTERS); i++) {
        if (!space->uses[i] && !(space->uses[i] = calloc(CHUNK_CLUSTERS, sizeof(**space->uses))))
            r = -ENOMEM;
    }
    if (r < 0)
        return r;
    uint32_t old_end = MAX(space->end, space->first);
    space->end = MAX(old_end, end);
    bitset_add_range(&space->free, old_end, space->end);
    space->free_clusters += space->end - old_end;
    return 0;
}

void space_done(struct space *space)
{
    for (size_t i = 0; i < CHUNK_CLUSTERS && space->uses[i]; i++)
        free((void *)space->uses[i]);
    bitset_done(&space->free);
    bitset_done(&space->frames_with_room);
}

static int count_free_pages(uint32_t use)
{
    unsigned pages = use >> USE_PAGES_SHIFT;

    return pages ? FRAME_PAGES - __builtin_popcount(pages) : 0;
}

static bool is_conflict(uint32_t use)
{
    return use >> USE_PAGES_SHIFT && use % (1U << USE_PAGES_SHIFT);
}

static inline void change_use(struct space *space, uint32_t cluster, uint32_t old, uint32_t new)
{
    atomic_store_explicit(space_use(space, cluster), new, memory_order_release);
    if (!old != !new) {
        space->free_clusters += new ? -1 : 1;
        bitset_put(&space->free, cluster, !new);
    }
    if ((old | new) >> USE_PAGES_SHIFT) {
        space->free_pages += count_free_pages(new) - count_free_pages(old);
        space->conflicts += is_conflict(new) - is_conflict(old);
        bitset_put(&space->frames_with_room, cluster, count_free_pages(new));
    }
}

void space_hold(struct space *space, uint32_t cluster)
{
    if (!cluster)
        return;
    uint32_t use = *space_use(space, cluster);
    change_use(space, cluster, use, use + 1);
}

void space_drop(struct space *space, uint32_t cluster)
{
    if (!cluster)
        return;
    uint32_t use = *space_use(space, cluster);
    assert(space_references(space, cluster) > 0);
    change_use(space, cluster, use, use - 1);
}

static uint32_t find_cluster(struct space *space)
{
    uint64_t cluster;

    return bitset_find_lowest(&space->free, &cluster) ? cluster : 0;
}

uint32_t space_take_cluster(struct space *space)
{
    uint32_t cluster = find_cluster(space);

    assert(cluster);
    space_hold(space, cluster);
    return cluster;
}

uint64_t space_find_page(struct space *space)
{
    uint64_t frame;

    if (!bitset_find_lowest(&space->frames_with_room, &frame))
        return (uint64_t)find_cluster(space) * CLUSTER_BLOCKS;
    return frame * CLUSTER_BLOCKS +
           __builtin_ctz(~(*space_use(space, frame) >> USE_PAGES_SHIFT) & ALL_PAGES);
}

void space_mark_page(struct space *space, uint64_t page, bool is_used)
{
    uint32_t frame = page / CLUSTER_BLOCKS, use = *space_use(space, frame);
    uint32_t bit = 1U << (USE_PAGES_SHIFT + page % CLUSTER_BLOCKS);

    assert(!(use & bit) == is_used);
    change_use(space, frame, use, use ^ bit);
}

int64_t space_slack_clusters(const struct space *space)
{
    return MIN(MAX(space->end / CLUSTERS_PER_SLACK, SLACK_MIN_CLUSTERS), SLACK_MAX_CLUSTERS);
}

int64_t space_spare_clusters(const struct space *space)
{
    int64_t lacking_pages = space->unplaced_pages + space_slack_clusters(space) * FRAME_PAGES -
                            space->free_pages - space->superseded_pages;

    return space->free_clusters - space->unbacked_clusters - space_reserved_clusters(space) -
           howmany(MAX(lacking_pages, 0), FRAME_PAGES);
}

int64_t space_placeable_pages(const struct space *space, int64_t set_aside)
{
    return (space->free_clusters - set_aside) * FRAME_PAGES + space->free_pages -
           space->unplaced_pages;
}
