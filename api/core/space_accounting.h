/* What volumes and snapshots take of their tenant's quota and of their pool, and the byte-hours
 * that this adds up to. All of this runs inside a transaction. */
#pragma once

#include "api/http/request.h"
#include "quota/limits.h"

/* Of the table `tenants`, in the order of `enum quota_key`. */
#define QUOTA_COLUMNS                                                                              \
    "quota_capacity_bytes, quota_volumes, quota_snapshots, quota_sessions, quota_queue_pairs,"     \
    " quota_memory_regions, quota_pinned_bytes"
#define USAGE_COLUMNS "used_capacity_bytes, used_volumes, used_snapshots"

/* SQL for the byte-hours of a `kind` in a row of `metering`, at the run time `now`. */
#define BYTE_HOURS(kind, now)                                                                      \
    kind "_byte_hours + " kind "_bytes * CASE WHEN " now " > accrued_at_us"                        \
         " THEN (" now " - accrued_at_us) / 3600e6 ELSE 0 END"

/* What is used of the nodes' keys comes out as QUOTA_UNLIMITED. */
int charges_load(struct request *request, struct quota_amounts *limits, struct quota_amounts *used);

/* Refuses what would pass the quota of the request's tenant. */
int charges_check_quota(struct request *request, const struct quota_amounts *needed);

/* Adds to what a volume or snapshot is charged, or takes away. `count` is 1, 0 or -1. */
int charges_add(struct sql_db *db, const char *id, int count, int64_t bytes);

/* Puts it into another pool, or onto another node, with a new term. It tells no node. */
int charges_relocate(struct sql_db *db, const char *id, const char *node_id, const char *pool);

/* Charges the target of a move that is being copied, or with -1 gives that back. */
int charges_book_move(struct sql_db *db, const char *id, int sign);

/* Gives back all that it is charged, once. */
int charges_release(struct sql_db *db, const char *id);

/* Counts everything afresh. */
int charges_recount(struct sql_db *db);

/* For run_time.h. Downtimes that are billed together are billed for the least that a tenant held in
 * any of them. */
int charges_note_downtime(struct sql_db *db, bool is_first);
int charges_bill_downtime(struct sql_db *db, int64_t downtime_us);

/* A catalog of version 1 has counted its byte-hours by the wall clock. */
int charges_leave_wall_clock(struct sql_db *db, int64_t until_unix_us);
