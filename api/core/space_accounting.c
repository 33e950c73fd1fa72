#include "api/core/space_accounting.h"

#include <inttypes.h>

#include "api/catalog/header.h"
#include "api/catalog/metering.h"
#include "api/catalog/pools.h"
#include "api/catalog/run_time.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"

int space_require_quota(struct op *op, const struct tenant *tenant,
                        const struct quota_amounts *needed)
{
    struct quota_shortfall shortfall;

    if (quota_admits(&tenant->quota, &tenant->used, needed, &shortfall))
        return 0;
    return refuse(op, "quota_exceeded",
                  "The tenant's quota '%s' has %" PRIu64 " left, and this needs %" PRIu64 ".",
                  quota_key_name(shortfall.key), shortfall.left, shortfall.needed);
}

int space_charge(struct sql_db *db, const struct volume *volume, int count, int64_t bytes)
{
    bool is_snapshot = kind_of(volume->id) == KIND_SNAPSHOT;
    int r = run_time_save(db);

    r = r
            ?: tenants_add_usage(db, volume->tenant_id, bytes, is_snapshot ? 0 : count,
                                 is_snapshot ? count : 0);
    r = r
            ?: metering_add_bytes(db, volume->tenant_id, is_snapshot ? 0 : bytes,
                                  is_snapshot ? bytes : 0, run_time_us());
    return r ?: pools_charge(db, volume->node_id, volume->pool, volume->thick, bytes);
}

int space_release(struct sql_db *db, const struct volume *volume)
{
    struct volume free_of_charge = *volume;

    if (!volume->is_charged)
        return 0;
    free_of_charge.is_charged = false;
    return volumes_update(db, volume, &free_of_charge)
               ?: space_charge(db, volume, -1, -(int64_t)volume->size_bytes);
}

int space_relocate(struct sql_db *db, const char *volume_id, const char *node_id, const char *pool)
{
    struct catalog_header header;
    struct volume old;
    int r = header_load(db, &header) ?: volumes_load_stored(db, volume_id, &old);

    if (r != 0)
        return r;
    int64_t bytes = old.is_charged ? old.size_bytes : 0;
    struct volume new = old;
    TEXT_SET(new.node_id, node_id);
    TEXT_SET(new.pool, pool);
    new.term = header.generation + 1;
    r = pools_charge(db, old.node_id, old.pool, old.thick, -bytes)
            ?: volumes_update(db, &old, &new);
    return r ?: pools_charge(db, node_id, pool, old.thick, bytes);
}

int space_charge_move(struct sql_db *db, const struct move *move, int sign)
{
    return move->is_copied ? 0
                           : pools_charge(db, move->to_node_id, move->to_pool, move->thick,
                                          sign * (int64_t)move->size_bytes);
}

int space_recount(struct sql_db *db)
{
    int r = run_time_save(db) ?: tenants_recount_usage(db);

    return r ?: metering_recount(db, run_time_us()) ?: pools_recount_charges(db);
}
