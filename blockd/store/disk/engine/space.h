/* What each cluster is used for. None of this is stored: it is counted from the maps when the pool
 * is opened, so no crash can leak a cluster. Callers hold the pool's lock, except for
 * space_references(). */
#pragma once

#include <stdatomic.h>

#include "blockd/store/disk/engine/containers.h"
#include "blockd/store/disk/engine/format.h"

enum {
    CHUNK_CLUSTERS = 1 << 16,
    USE_PAGES_SHIFT = 24,
};

struct space {
    /* For each cluster: in the low bits, how many references it has as data; in the high byte,
     * which pages it holds as a frame. They are in chunks, so that growth moves none. */
    _Atomic uint32_t *uses[CHUNK_CLUSTERS];
    struct bitset free, frames_with_room;
    uint32_t first, end;
    int64_t free_clusters, free_pages;
    int64_t conflicts; /* clusters that are both data and a frame, which only a replay may see */

    int64_t unplaced_pages;   /* that checkpoints have yet to find a place for */
    int64_t superseded_pages; /* that will be free once a checkpoint has ended */
    int64_t reserved_pages;   /* for thick objects; a cluster counts as FRAME_PAGES */
    int64_t
        unbacked_clusters; /* free, but the filesystem under a sparse file has no room for them */
};

/* Adds the clusters below `end`. `first` has to be set. */
int space_grow(struct space *space, uint32_t end);
void space_done(struct space *space);

static inline bool space_has_cluster(const struct space *space, uint64_t cluster)
{
    return cluster >= space->first && cluster < space->end;
}

static inline _Atomic uint32_t *space_use(const struct space *space, uint32_t cluster)
{
    return &space->uses[cluster / CHUNK_CLUSTERS][cluster % CHUNK_CLUSTERS];
}

static inline uint32_t space_references(const struct space *space, uint32_t cluster)
{
    return *space_use(space, cluster) % (1U << USE_PAGES_SHIFT);
}

/* Both ignore cluster 0, which stands for none. */
void space_hold(struct space *space, uint32_t cluster);
void space_drop(struct space *space, uint32_t cluster);

/* Returns the lowest free cluster, with one reference. There has to be one. */
uint32_t space_take_cluster(struct space *space);

/* A free page, which stays free; or 0. */
uint64_t space_find_page(struct space *space);
void space_mark_page(struct space *space, uint64_t page, bool is_used);

/* The clusters that are kept back, so that a full pool can still write its checkpoints. */
int64_t space_slack_clusters(const struct space *space);

/* The clusters that thin objects can still take. It is negative if some of the slack is in use. */
int64_t space_spare_clusters(const struct space *space);

/* The pages that can still be placed without waiting for a checkpoint, if `set_aside` clusters are
 * not to be used. */
int64_t space_placeable_pages(const struct space *space, int64_t set_aside);

static inline int64_t space_reserved_clusters(const struct space *space)
{
    return howmany(space->reserved_pages, FRAME_PAGES);
}
