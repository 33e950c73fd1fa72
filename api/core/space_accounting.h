/* What volumes and snapshots take of their tenant's quota and of their pool, and the byte-hours
 * that this adds up to. All of this runs inside a transaction. */
#pragma once

#include "api/core/op.h"
#include "model/tenant.h"

/* Refuses what would pass the tenant's quota. */
int space_require_quota(struct op *op, const struct tenant *tenant,
                        const struct quota_amounts *needed);

/* Adds to what a volume or a snapshot is charged, or takes away. `count` is 1, 0 or -1. */
int space_charge(struct sql_db *db, const struct volume *volume, int count, int64_t bytes);

/* Gives back all that it is charged, once. */
int space_release(struct sql_db *db, const struct volume *volume);

/* Puts it into another pool, or onto another node, with a new term. No node is told. */
int space_relocate(struct sql_db *db, const char *volume_id, const char *node_id, const char *pool);

/* Charges the target of a move that is being copied, or with -1 gives that back. */
int space_charge_move(struct sql_db *db, const struct move *move, int sign);

/* Counts everything afresh. */
int space_recount(struct sql_db *db);
