#include "api/core/space_accounting.h"

#include <inttypes.h>

#include "api/catalog/run_time.h"
#include "api/core/placement.h"

#define ACCRUE(now)                                                                                \
    " volume_byte_hours = " BYTE_HOURS("volume", now) ", snapshot_byte_hours = " BYTE_HOURS(       \
        "snapshot", now) ", accrued_at_us = CASE WHEN " now " > accrued_at_us THEN " now           \
                         " ELSE accrued_at_us END"
#define IF_KIND(kind, amount) "CASE v.kind WHEN '" kind "' THEN " amount " ELSE 0 END"
#define IF_THIN(amount) "CASE WHEN thick THEN 0.0 ELSE " amount " END"
#define IF_THICK(amount) "CASE WHEN thick THEN " amount " ELSE 0.0 END"

int charges_load(struct request *request, struct quota_amounts *limits, struct quota_amounts *used)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row,
                    "SELECT " QUOTA_COLUMNS ", " USAGE_COLUMNS " FROM tenants WHERE id = $1",
                    SQL_TEXT(request->tenant_id));

    *limits = *used = quota_unlimited();
    for (int key = 0; r == 0 && key < QUOTA_KEY_COUNT; key++) {
        limits->of[key] = sql_int(row, key);
        if (key < QUOTA_FIRST_OF_NODE)
            used->of[key] = sql_int(row, QUOTA_KEY_COUNT + key);
    }
    return r;
}

int charges_check_quota(struct request *request, const struct quota_amounts *needed)
{
    struct quota_amounts limits, used;
    struct quota_shortfall shortfall;
    int r = charges_load(request, &limits, &used);

    if (r == 0 && !quota_admits(&limits, &used, needed, &shortfall))
        return refuse(request, 409, "quota_exceeded",
                      "The tenant's quota '%s' has %" PRIu64 " left, and this needs %" PRIu64 ".",
                      quota_key_name(shortfall.key), shortfall.left, shortfall.needed);
    return r;
}

/* `rows` gives a node, a pool, and thin and thick bytes, or nothing. */
#define CHARGE_POOL(rows)                                                                          \
    "INSERT INTO pool_charges (node_id, name, thin_bytes, thick_bytes) " rows                      \
    " ON CONFLICT (node_id, name) DO UPDATE SET thin_bytes = pool_charges.thin_bytes + "           \
    "excluded.thin_bytes,"                                                                         \
    " thick_bytes = pool_charges.thick_bytes + excluded.thick_bytes RETURNING node_id, name"
#define COPYING " FROM moves m JOIN volumes v ON v.id = volume_id WHERE NOT is_copied"

static int charge_and_rank(struct sql_db *db, const char *sql, const char *id, int64_t amount)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char node_id[ID_SIZE], pool[NODE_TEXT_MAX_BYTES + 1];
    int r = sql_get(db, &row, sql, SQL_TEXT(id), SQL_INT(amount));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    sql_copy_text(row, 0, node_id, sizeof(node_id));
    sql_copy_text(row, 1, pool, sizeof(pool));
    sql_finish(&row);
    return placement_rank(db, node_id, pool);
}

static int charge_pool(struct sql_db *db, const char *id, int64_t bytes)
{
    return charge_and_rank(db,
                           CHARGE_POOL("SELECT node_id, pool, " IF_THIN("$2") ", " IF_THICK(
                               "$2") " FROM volumes WHERE id = $1"),
                           id, bytes);
}

int charges_book_move(struct sql_db *db, const char *id, int sign)
{
    return charge_and_rank(
        db,
        CHARGE_POOL("SELECT to_node_id, to_pool, " IF_THIN("$2 * size_bytes") ", " IF_THICK(
            "$2 * size_bytes") COPYING " AND v.id = $1"),
        id, sign);
}

int charges_relocate(struct sql_db *db, const char *id, const char *node_id, const char *pool)
{
    uint64_t bytes = 0;

    int r = sql_get_count(
        db, &bytes, "SELECT CASE WHEN is_charged THEN size_bytes END FROM volumes WHERE id = $1",
        SQL_TEXT(id));
    r = r ?: charge_pool(db, id, -(int64_t)bytes);
    r = r
            ?: sql_run(db,
                       "UPDATE volumes SET node_id = $2, pool = $3,"
                       " term = (SELECT generation + 1 FROM catalog) WHERE id = $1",
                       SQL_TEXT(id), SQL_TEXT(node_id), SQL_TEXT(pool));
    return r ?: charge_pool(db, id, bytes);
}

int charges_add(struct sql_db *db, const char *id, int count, int64_t bytes)
{
    // clang-format off
    static const char *const steps[] = {
        ("UPDATE tenants SET used_capacity_bytes = used_capacity_bytes + $3,"
         " used_volumes = used_volumes + " IF_KIND("volume", "$2") ","
         " used_snapshots = used_snapshots + " IF_KIND("snapshot", "$2")
         " FROM volumes AS v WHERE v.id = $1 AND tenants.id = v.tenant_id"),

        ("UPDATE metering SET" ACCRUE("$4") ","
         " volume_bytes = volume_bytes + " IF_KIND("volume", "$3") ","
         " snapshot_bytes = snapshot_bytes + " IF_KIND("snapshot", "$3")
         " FROM volumes AS v WHERE v.id = $1 AND metering.tenant_id = v.tenant_id"),

        NULL,
    };
    // clang-format on

    return run_time_save(db) ?: sql_run_each(db, steps, SQL_TEXT(id), SQL_INT(count), SQL_INT(bytes), SQL_INT(run_time_us()))
               ?: charge_pool(db, id, bytes);
}

int charges_release(struct sql_db *db, const char *id)
{
    uint64_t bytes;
    int r = sql_get_count(db, &bytes,
                          "UPDATE volumes SET is_charged = FALSE WHERE id = $1 AND is_charged"
                          " RETURNING size_bytes",
                          SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return charges_add(db, id, -1, -(int64_t)bytes);
}

#define SUM(amount, tenant_id)                                                                     \
    "(SELECT coalesce(sum(" amount "), 0) FROM volumes v WHERE v.tenant_id = " tenant_id           \
    " AND is_charged)"

int charges_recount(struct sql_db *db)
{
    // clang-format off
    static const char *const steps[] = {
        ("UPDATE tenants SET used_capacity_bytes = " SUM("size_bytes", "tenants.id") ","
         " used_volumes = " SUM(IF_KIND("volume", "1"), "tenants.id") ","
         " used_snapshots = " SUM(IF_KIND("snapshot", "1"), "tenants.id")),

        ("INSERT INTO metering (tenant_id) SELECT id FROM tenants WHERE TRUE ON CONFLICT (tenant_id)"
         " DO UPDATE SET deleted_at = NULL"),
        ("UPDATE metering SET" ACCRUE("$1") ","
         " volume_bytes = " SUM(IF_KIND("volume", "size_bytes"), "metering.tenant_id") ","
         " snapshot_bytes = " SUM(IF_KIND("snapshot", "size_bytes"), "metering.tenant_id")),

        "DELETE FROM pool_charges",
        ("INSERT INTO pool_charges (node_id, name, thin_bytes, thick_bytes) SELECT node_id, pool,"
         " sum(" IF_THIN("1.0 * size_bytes") "), sum(" IF_THICK("1.0 * size_bytes") ")"
         " FROM (SELECT node_id, pool, thick, size_bytes FROM volumes WHERE is_charged UNION ALL"
         "  SELECT to_node_id, to_pool, thick, size_bytes" COPYING ") AS held GROUP BY node_id, pool"),
        NULL,
    };
    // clang-format on

    return run_time_save(db) ?: sql_run_each(db, steps, SQL_INT(run_time_us()));
}

#define NOTE_DOWNTIME(bytes)                                                                       \
    ("UPDATE metering SET downtime_" bytes " = " bytes " WHERE " bytes " < downtime_" bytes        \
     " OR ($1 AND " bytes " > downtime_" bytes ")")

int charges_note_downtime(struct sql_db *db, bool is_first)
{
    return sql_run_each(db, LIST(NOTE_DOWNTIME("volume_bytes"), NOTE_DOWNTIME("snapshot_bytes")),
                        SQL_BOOL(is_first));
}

int charges_bill_downtime(struct sql_db *db, int64_t downtime_us)
{
    return sql_run(
        db,
        "UPDATE metering SET"
        " volume_byte_hours = volume_byte_hours + downtime_volume_bytes * ($1 / 3600e6),"
        " snapshot_byte_hours = snapshot_byte_hours + downtime_snapshot_bytes * ($1 / 3600e6)"
        " WHERE downtime_volume_bytes > 0 OR downtime_snapshot_bytes > 0",
        SQL_INT(downtime_us));
}

int charges_leave_wall_clock(struct sql_db *db, int64_t until_unix_us)
{
    return sql_run_each(
        db, LIST("UPDATE metering SET" ACCRUE("$1"), "UPDATE metering SET accrued_at_us = $2"),
        SQL_INT(until_unix_us), SQL_INT(run_time_us()));
}
