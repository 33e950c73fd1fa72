#include "api/catalog/metering.h"

#include <time.h>

// clang-format off
#define BYTE_HOURS(kind, now)                                                                      \
    kind "_byte_hours + " kind "_bytes * CASE WHEN " now " > accrued_at_us"                        \
    " THEN (" now " - accrued_at_us) / 3600e6 ELSE 0 END"

/* Brings the byte-hours up to the time $1. */
#define ACCRUE                                                                                     \
    "UPDATE metering SET volume_byte_hours = " BYTE_HOURS("volume", "$1") ","                      \
    " snapshot_byte_hours = " BYTE_HOURS("snapshot", "$1") ","                                     \
    " accrued_at_us = CASE WHEN $1 > accrued_at_us THEN $1 ELSE accrued_at_us END"

#define SAVED_TIME "(SELECT run_us FROM catalog)"
#define IO_SUM(column)                                                                             \
    {column, "(SELECT CAST(sum(" column ") AS BIGINT) FROM metered_io"                             \
             " WHERE tenant_id = m.tenant_id)"}

static const struct table table = {
    "metering", "m", &metering_type,
    .derived = (const struct field_sql[]){
        {"tenant", "coalesce((SELECT name FROM tenants WHERE id = m.tenant_id), deleted_name)"},
        {"volume_byte_hours", BYTE_HOURS("volume", SAVED_TIME)},
        {"snapshot_byte_hours", BYTE_HOURS("snapshot", SAVED_TIME)},
        IO_SUM("read_operations"), IO_SUM("read_bytes"),
        IO_SUM("write_operations"), IO_SUM("write_bytes"),
        {0},
    },
};
// clang-format on

const struct paged_list metering_list = {&table, "m.tenant_id", "TRUE"};

int metering_load(struct sql_db *db, const char *tenant_id, struct metering *metering)
{
    return table_load(db, &table, metering, "WHERE m.tenant_id = $1", SQL_TEXT(tenant_id));
}

int metering_add_tenant(struct sql_db *db, const char *tenant_id)
{
    return sql_run(db, "INSERT INTO metering (tenant_id) VALUES ($1) ON CONFLICT DO NOTHING",
                   SQL_TEXT(tenant_id));
}

int metering_note_deletion(struct sql_db *db, const char *tenant_id)
{
    return sql_run(db,
                   "UPDATE metering SET deleted_at = $2,"
                   " deleted_name = (SELECT name FROM tenants WHERE id = $1) WHERE tenant_id = $1",
                   SQL_TEXT(tenant_id), SQL_INT(time(NULL)));
}

int metering_add_bytes(struct sql_db *db, const char *tenant_id, int64_t volume_bytes,
                       int64_t snapshot_bytes, int64_t now_us)
{
    return sql_run(db,
                   ACCRUE ", volume_bytes = volume_bytes + $3, snapshot_bytes = snapshot_bytes + $4"
                          " WHERE tenant_id = $2",
                   SQL_INT(now_us), SQL_TEXT(tenant_id), SQL_INT(volume_bytes),
                   SQL_INT(snapshot_bytes));
}

int metering_recount(struct sql_db *db, int64_t now_us)
{
    static const char *const steps[] = {
        ("INSERT INTO metering (tenant_id) SELECT id FROM tenants WHERE TRUE"
         " ON CONFLICT (tenant_id) DO UPDATE SET deleted_at = NULL"),
        (ACCRUE ", (volume_bytes, snapshot_bytes) = ("
                " SELECT coalesce(sum(CASE kind WHEN 'volume' THEN size_bytes END), 0),"
                " coalesce(sum(CASE kind WHEN 'snapshot' THEN size_bytes END), 0)"
                " FROM volumes v WHERE v.tenant_id = metering.tenant_id AND is_charged)"),
        NULL,
    };

    return sql_run_each(db, steps, SQL_INT(now_us));
}

int metering_store_io(struct sql_db *db, const char *node_id, const struct metering *counts)
{
    return sql_run(
        db,
        "INSERT INTO metered_io VALUES ($1, $2, $3, $4, $5, $6)"
        " ON CONFLICT (tenant_id, node_id) DO UPDATE SET"
        " (read_operations, read_bytes, write_operations, write_bytes) = ($3, $4, $5, $6)"
        " WHERE (metered_io.read_operations, metered_io.write_operations) <> ($3, $5)",
        SQL_TEXT(counts->tenant_id), SQL_TEXT(node_id), SQL_INT(counts->read_operations),
        SQL_INT(counts->read_bytes), SQL_INT(counts->write_operations),
        SQL_INT(counts->write_bytes));
}

#define NOTE_DOWNTIME(bytes)                                                                       \
    ("UPDATE metering SET downtime_" bytes " = " bytes " WHERE " bytes " < downtime_" bytes        \
     " OR ($1 AND " bytes " > downtime_" bytes ")")

int metering_note_downtime(struct sql_db *db, bool is_first)
{
    return sql_run_each(db, LIST(NOTE_DOWNTIME("volume_bytes"), NOTE_DOWNTIME("snapshot_bytes")),
                        SQL_BOOL(is_first));
}

int metering_bill_downtime(struct sql_db *db, int64_t downtime_us)
{
    return sql_run(
        db,
        "UPDATE metering SET"
        " volume_byte_hours = volume_byte_hours + downtime_volume_bytes * ($1 / 3600e6),"
        " snapshot_byte_hours = snapshot_byte_hours + downtime_snapshot_bytes * ($1 / 3600e6)"
        " WHERE downtime_volume_bytes > 0 OR downtime_snapshot_bytes > 0",
        SQL_INT(downtime_us));
}

int metering_leave_wall_clock(struct sql_db *db, int64_t until_unix_us, int64_t now_us)
{
    return sql_run(db, ACCRUE, SQL_INT(until_unix_us))
               ?: sql_run(db, "UPDATE metering SET accrued_at_us = $1", SQL_INT(now_us));
}
