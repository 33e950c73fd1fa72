/* The counters for billing. The table `metering` has each tenant's byte-hours, and `metered_io` the
 * operations and bytes that each node has last reported. Times are those of run_time.h. */
#pragma once

#include "api/catalog/sql/table.h"
#include "model/tenant.h"

/* Both give the byte-hours up to the run time that was last saved. */
extern const struct paged_list metering_list;
int metering_load(struct sql_db *db, const char *tenant_id, struct metering *metering);

int metering_add_tenant(struct sql_db *db, const char *tenant_id);

/* Before the tenant is removed. */
int metering_note_deletion(struct sql_db *db, const char *tenant_id);

/* Adds to the bytes that a tenant holds from now on, or takes away. */
int metering_add_bytes(struct sql_db *db, const char *tenant_id, int64_t volume_bytes,
                       int64_t snapshot_bytes, int64_t now_us);
int metering_recount(struct sql_db *db, int64_t now_us);

/* Takes the tenant's ID and the four counts of IO. */
int metering_store_io(struct sql_db *db, const char *node_id, const struct metering *counts);

/* Several downtimes may be billed at once. A tenant is then billed for the fewest bytes that it had
 * in any of them. */
int metering_note_downtime(struct sql_db *db, bool is_first);
int metering_bill_downtime(struct sql_db *db, int64_t downtime_us);

/* A catalog of version 1 has counted its byte-hours by the wall clock. */
int metering_leave_wall_clock(struct sql_db *db, int64_t until_unix_us, int64_t now_us);
