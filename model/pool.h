/* A node's pool: what the node reports of it, and what the operator has set for it. */
#pragma once

#include "model/volume.h"
#include "quota/qos_json.h"

struct pool_settings {
    char id[ID_SIZE], node_id[ID_SIZE], name[NODE_TEXT_SIZE];
    char capacity[QOS_TEXT_SIZE]; /* a struct qos_capacity, as JSON */
    uint64_t overcommit_percent;  /* 0 for no limit */
    bool is_abandoning;           /* until the node has confirmed that it has given up the pool */
};

extern const struct record_type pool_settings_type;

struct node_pool {
    char node_id[ID_SIZE], name[NODE_TEXT_SIZE], type[WORD_SIZE], cache[WORD_SIZE];
    char shared_id[NODE_TEXT_SIZE]; /* the same on all nodes that share it; or empty */
    uint64_t block_bytes, total_bytes, free_bytes, max_volume_bytes;
    uint64_t least_volume_bytes; /* what the smallest volume takes once it is written; or 0 */
    uint64_t refused_tenants;    /* how many may take no more of it */
    bool is_full, has_reflinks;
    bool shares_thick; /* its reflinks work for thick volumes too */
    char health[WORD_SIZE];
    char out_of_service_reason[1024]; /* why it is missing */
    char zone[NAME_SIZE];             /* its node's */
    double headroom;                  /* ranks it for new volumes */

    /* Derived. The sizes of what it holds can add up to more than any integer. */
    char capacity[QOS_TEXT_SIZE];
    uint64_t overcommit_percent, reserved_part;
    uint64_t thin_bytes, thick_bytes;
    double all_thin_bytes, all_thick_bytes; /* on all nodes that share it */
    bool is_reachable;
};

extern const struct record_type pool_type;

static inline bool pool_is_missing(const struct node_pool *pool)
{
    return text_equals(pool->health, "missing");
}

/* Whether its data cannot be read. */
static inline bool pool_is_down(const struct node_pool *pool)
{
    return pool_is_missing(pool) || text_equals(pool->health, "failed");
}

/* Whether other nodes can take over its volumes, with no copy. */
static inline bool pool_is_shared(const struct node_pool *pool)
{
    return *pool->shared_id;
}

static inline bool pools_share_data(const struct node_pool *a, const struct node_pool *b)
{
    return pool_is_shared(a) && text_equals(a->shared_id, b->shared_id);
}

static inline bool pool_has_thick_volumes(const struct node_pool *pool)
{
    return !pool_is_shared(pool);
}

/* Whether a snapshot, a clone or a rollback within the pool copies no data. */
static inline bool pool_copies_instantly(const struct node_pool *pool, bool either_is_thick)
{
    return pool->has_reflinks && (pool->shares_thick || !either_is_thick);
}

/* Whether a clone can come from another pool of the node, or go to one. */
static inline bool pool_clones_across_pools(const struct node_pool *pool)
{
    return !pool_is_shared(pool);
}

static inline uint64_t pool_max_volume_bytes(const struct node_pool *pool)
{
    return MIN(pool->max_volume_bytes, VOLUME_MAX_BYTES);
}
