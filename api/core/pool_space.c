#include "api/core/pool_space.h"

#include <inttypes.h>

#include "api/catalog/pools.h"

/* What the node leaves free when it allocates a thick volume. */
#define THICK_MARGIN_BYTES (32 * MIB)

static uint64_t to_size(double bytes)
{
    return (uint64_t)MIN(MAX(bytes, 0), 0x1p62) / VOLUME_UNIT_BYTES * VOLUME_UNIT_BYTES;
}

struct pool_space pool_space(const struct node_pool *pool)
{
    double ratio = pool->overcommit_percent / 100.0, thin = pool->all_thin_bytes;
    double unpromised = (double)pool->total_bytes - pool->all_thick_bytes;
    double available = (double)pool->free_bytes - THICK_MARGIN_BYTES;

    if (pool->is_full || pool_is_missing(pool))
        return (struct pool_space){0};
    if (!pool->overcommit_percent)
        return (struct pool_space){INT64_MAX, to_size(available)};
    return (struct pool_space){to_size(unpromised * ratio - thin),
                               to_size(MIN(available, unpromised - thin / ratio))};
}

uint64_t pool_space_for_tenant(uint64_t bytes)
{
    uint64_t step = UINT64_C(1) << (60 - __builtin_clzll(bytes | 8 * VOLUME_UNIT_BYTES));

    return bytes / step * step;
}

int pool_load(struct op *op, const char *node_id, const char *name, struct node_pool *pool)
{
    return op_require_node(op, node_id)
               ?: refuse_if_missing(op, pools_load(op->db, node_id, name, pool), "pool", name);
}

int pool_require_present(struct op *op, const struct node_pool *pool)
{
    return pool_is_missing(pool) ? refuse(op, "pool_missing", NODE_POOL_MISSING) : 0;
}

int pool_require_space(struct op *op, const struct node_pool *pool, const struct volume *volume,
                       uint64_t added_bytes)
{
    const struct pool_space space = pool_space(pool);
    uint64_t left = volume->thick ? space.thick_bytes : space.thin_bytes;

    if (pool_is_missing(pool))
        return pool_require_present(op, pool);
    if (volume->size_bytes > pool_max_volume_bytes(pool))
        return refuse(op, "size_unsupported",
                      "The field 'size_bytes' is more than the %" PRIu64
                      " that the pool can hold in one volume.",
                      pool_max_volume_bytes(pool));
    if (volume->thick && !pool_has_thick_volumes(pool))
        return refuse(op, "not_supported", "The pool '%s' is in Ceph, which has no thick volumes.",
                      pool->name);
    if (pool->is_full)
        return refuse(op, "no_space", "The pool '%s' is full.", pool->name);
    if (added_bytes > (op_is_operator(op) ? left : pool_space_for_tenant(left)))
        return refuse(op, "no_space", "The pool '%s' has no room for %" PRIu64 " more %s.",
                      pool->name, added_bytes,
                      volume->thick ? "bytes of thick volumes"
                                    : "bytes within its overcommit ratio");
    return 0;
}
