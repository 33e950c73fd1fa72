#include "api/core/pool_space.h"

#include <inttypes.h>

#include "api/catalog/pools.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "quota/space_floor.h"

/* What the node leaves free when it allocates a thick volume. */
#define THICK_MARGIN_BYTES (32 * MIB)

enum {
    /* So the least that its volumes take adds at most a quarter to a tenant's quota. */
    QUOTA_PER_LEAST_VOLUME = 4,
    VOLUMES_IN_ANY_QUOTA = 16,
};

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

static int refuse_for_room(struct op *op, const struct node_pool *pool, uint64_t bytes,
                           bool is_thick)
{
    return refuse(op, "no_space", "The pool '%s' has no room for %" PRIu64 " more %s.", pool->name,
                  bytes, is_thick ? "bytes of thick volumes" : "bytes within its overcommit ratio");
}

/* A tenant shares an overcommit ratio's room as it does the pool's space, unless it has a quota or
 * the pool to itself. All is counted in bytes of thin volumes. */
static int require_room_for_others(struct op *op, const struct node_pool *pool,
                                   const struct volume *volume, uint64_t added_bytes)
{
    double ratio = pool->overcommit_percent / 100.0, thin_bytes = 0, thick_bytes = 0;
    double added = volume->thick ? added_bytes * ratio : added_bytes;
    double left = pool_space_for_tenant(pool_space(pool).thin_bytes) - added;

    if (left >= space_to_leave(to_size(pool->total_bytes * ratio)))
        return 0;
    int r =
        volumes_sum_in_pool(op->db, volume->tenant_id, pool_is_shared(pool) ? NULL : pool->node_id,
                            pool->name, &thin_bytes, &thick_bytes);
    if (r < 0 || thin_bytes + thick_bytes >= pool->all_thin_bytes + pool->all_thick_bytes ||
        left >= space_to_leave(to_size(thin_bytes + thick_bytes * ratio + added)))
        return r;
    return refuse_for_room(op, pool, added_bytes, false);
}

/* Where even the smallest volume takes much, sizes alone would not bound what a tenant takes. */
static int require_quota_for_count(struct op *op, const struct node_pool *pool,
                                   const struct tenant *tenant, bool is_new)
{
    uint64_t each_bytes = QUOTA_PER_LEAST_VOLUME * pool->least_volume_bytes;
    uint64_t count = tenant->used.of[QUOTA_VOLUMES] + tenant->used.of[QUOTA_SNAPSHOTS] + is_new;

    if (count <= VOLUMES_IN_ANY_QUOTA ||
        count * each_bytes <= tenant->quota.of[QUOTA_CAPACITY_BYTES])
        return 0;
    return refuse(op, "quota_exceeded",
                  "In the pool '%s', the tenant's quota 'capacity_bytes' allows one volume or "
                  "snapshot for each %" PRIu64 " bytes, however small they are.",
                  pool->name, each_bytes);
}

static int require_fair_part(struct op *op, const struct node_pool *pool,
                             const struct volume *volume, uint64_t added_bytes)
{
    struct tenant tenant;
    int r = tenants_load(op->db, volume->tenant_id, &tenant);

    if (r != 0)
        return r;
    if (tenant.quota.of[QUOTA_CAPACITY_BYTES] != QUOTA_UNLIMITED)
        return volume->state == VOLUME_GROWING
                   ? 0
                   : require_quota_for_count(op, pool, &tenant, volume->state == VOLUME_CREATING);
    return pool->overcommit_percent && !op_is_operator(op)
               ? require_room_for_others(op, pool, volume, added_bytes)
               : 0;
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
        return refuse_for_room(op, pool, added_bytes, volume->thick);
    return added_bytes ? require_fair_part(op, pool, volume, added_bytes) : 0;
}
