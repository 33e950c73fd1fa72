#include "api/catalog/volumes.h"

static const struct table plain = {"volumes", "v", .type = &volume_type};
static const struct table whole = {"volumes", "v", &volume_type,
                                   .derived = (const struct field_sql[]){
                                       {"zone", "(SELECT zone FROM nodes WHERE id = v.node_id)"},
                                       {"bytes_before_growth", VOLUME_BYTES_BEFORE_GROWTH},
                                       {"health", VOLUME_HEALTH},
                                       {"reported_health", VOLUME_REPORTED_HEALTH},
                                       {"has_failed", VOLUME_REPORTED_HEALTH " = 'failed'"},
                                       POLICY_FIELDS("v"),
                                       {0},
                                   }};
static const struct table only_qos = {
    "volumes", "v", &volume_type, .derived = (const struct field_sql[]){POLICY_FIELDS("v"), {0}},
    .only = LIST("id", "name", "tenant_id", "node_id", "size_bytes", "qos", "policy_id")};

const struct paged_list volume_list = {&whole, "v.name", "kind = 'volume' AND tenant_id = $3"};
const struct paged_list snapshot_list = {&whole, "v.name", "kind = 'snapshot' AND tenant_id = $3"};
const struct paged_list snapshot_list_of_volume = {&whole, "v.name",
                                                   "kind = 'snapshot' AND source_id = $3"};
const struct paged_list deleted_volume_list = {&whole, "v.id",
                                               "state = 'deleted' AND tenant_id = $3"};

int volumes_load(struct sql_db *db, const char *id, struct volume *volume)
{
    return table_load(db, &whole, volume, "WHERE id = $1", SQL_TEXT(id));
}

int volumes_load_stored(struct sql_db *db, const char *id, struct volume *volume)
{
    return table_load(db, &plain, volume, "WHERE id = $1", SQL_TEXT(id));
}

int volumes_find(struct sql_db *db, const char *tenant_id, enum object_kind kind, const char *name,
                 char id[ID_SIZE])
{
    return catalog_get_id(
        db, id,
        "SELECT id FROM volumes WHERE id = coalesce("
        " (SELECT id FROM volumes WHERE tenant_id = $1 AND kind = $2 AND name = $3), $3)"
        " AND tenant_id = $1 AND kind = $2 AND name IS NOT NULL",
        SQL_TEXT(tenant_id), SQL_TEXT(kind_name(kind)), SQL_TEXT(name));
}

int volumes_load_copy_of(struct sql_db *db, const char *id, struct volume *copy)
{
    return table_load(db, &plain, copy, "WHERE fill_from = $1", SQL_TEXT(id));
}

int volumes_sum_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const char *pool, double *thin_bytes, double *thick_bytes)
{
    return sql_select(db, SQL_TARGETS(INTO(*thin_bytes), INTO(*thick_bytes)),
                      "SELECT sum(CASE WHEN NOT thick THEN 1.0 * size_bytes END),"
                      " sum(CASE WHEN thick THEN 1.0 * size_bytes END) FROM volumes"
                      " WHERE tenant_id = $1 AND ($2 IS NULL OR node_id = $2) AND pool = $3"
                      " AND is_charged",
                      SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(pool));
}

int volumes_find_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                         const char *pool, const char *except_id, char id[ID_SIZE])
{
    return catalog_get_id(db, id,
                          "SELECT id FROM volumes WHERE tenant_id = $1 AND kind = 'volume'"
                          " AND node_id = $2 AND pool = $3 AND id <> $4 LIMIT 1",
                          SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(pool),
                          SQL_TEXT(except_id));
}

int volumes_select_with_qos(struct sql_db *db, const char *tenant_id, const char *node_id,
                            const char *pool, struct records *volumes)
{
    return table_select(db, &only_qos, volumes,
                        "WHERE tenant_id = $1 AND node_id = $2 AND pool = $3"
                        " AND state <> 'deleting' AND " VOLUME_HAS_QOS,
                        SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(pool));
}

int volumes_select_sharing_sessions(struct sql_db *db, const char *id, struct records *volumes)
{
    return table_select(db, &only_qos, volumes,
                        "WHERE (v.id = $1 OR v.policy_id = $1) AND EXISTS (SELECT 1"
                        " FROM attachments a JOIN sessions s ON s.id = a.session_id"
                        " WHERE a.volume_id = v.id AND NOT s.dedicated)",
                        SQL_TEXT(id));
}

int volumes_select_attached(struct sql_db *db, const char *id, enum protocol protocol,
                            struct records *volumes)
{
    return table_select(
        db, &only_qos, volumes,
        "WHERE v.id IN (SELECT id FROM volumes WHERE id = $1 OR policy_id = $1"
        "  UNION SELECT volume_id FROM attachments WHERE session_id IN (SELECT id FROM sessions"
        "   WHERE tenant_id IN (SELECT id FROM tenants WHERE id = $1 OR policy_id = $1)))"
        " AND EXISTS (SELECT 1 FROM attachments a WHERE a.volume_id = v.id"
        "  AND a.protocol = $2) ORDER BY v.id",
        SQL_TEXT(id), SQL_TEXT(protocol_names[protocol]));
}

#define COUNT_OF_TENANT "SELECT count(*) FROM volumes WHERE tenant_id = $1 AND "

int volumes_count_copying(struct sql_db *db, const char *tenant_id, uint64_t *count)
{
    return sql_get_count(db, count, COUNT_OF_TENANT "percent IS NOT NULL", SQL_TEXT(tenant_id));
}

int volumes_count_failed_creates(struct sql_db *db, const char *tenant_id, uint64_t *count)
{
    return sql_get_count(db, count,
                         COUNT_OF_TENANT "NOT is_charged AND name IS NULL AND deleted_name IS NULL",
                         SQL_TEXT(tenant_id));
}

int volumes_count_lost(struct sql_db *db, const char *tenant_id, uint64_t *count)
{
    return sql_get_count(db, count, COUNT_OF_TENANT "state = 'lost' AND name IS NOT NULL",
                         SQL_TEXT(tenant_id));
}

int volumes_count_in_pool(struct sql_db *db, const char *node_id, const char *pool,
                          uint64_t *volumes, uint64_t *snapshots)
{
    return sql_select(db, SQL_TARGETS(INTO(*volumes), INTO(*snapshots)),
                      "SELECT count(CASE kind WHEN 'volume' THEN 1 END),"
                      " count(CASE kind WHEN 'snapshot' THEN 1 END) FROM volumes"
                      " WHERE node_id = $1 AND pool = $2 AND state NOT IN ('lost', 'deleting')",
                      SQL_TEXT(node_id), SQL_TEXT(pool));
}

int volumes_count_on_node(struct sql_db *db, const char *node_id, uint64_t *all, uint64_t *shared)
{
    return sql_select(db, SQL_TARGETS(INTO(*all), INTO(*shared)),
                      "SELECT count(*), count(shared_id) FROM volumes v"
                      " LEFT JOIN pools p ON p.node_id = v.node_id AND p.name = v.pool"
                      " WHERE v.node_id = $1 AND state <> 'lost'",
                      SQL_TEXT(node_id));
}

int volumes_insert(struct sql_db *db, const struct volume *volume)
{
    return table_insert(db, &plain, volume);
}

int volumes_update(struct sql_db *db, const struct volume *old, const struct volume *new)
{
    return table_update(db, &plain, old, new);
}

int volumes_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM volumes WHERE id = $1", SQL_TEXT(id));
}

static void add_saved_columns(struct statement *columns)
{
    statement_add(columns, "size_bytes, policy_id");
    for_each_field (field, &volume_type) {
        if (field_is_stored(field) && field->traits & SET_BY_PATCH)
            statement_add(columns, ", %s", field->name);
    }
}

int volumes_save_before_growth(struct sql_db *db, const char *id)
{
    struct statement columns = {0}, sql = {0};

    add_saved_columns(&columns);
    statement_add(&sql, "INSERT INTO growths (id, %s) SELECT id, %s FROM volumes WHERE id = $1",
                  columns.text, columns.text);
    return sql_run(db, sql.text, SQL_TEXT(id));
}

int volumes_restore_from_growth(struct sql_db *db, const char *id)
{
    static const char keep_name_if_taken[] =
        "UPDATE growths SET name = v.name FROM volumes AS v WHERE growths.id = $1 AND v.id = $1"
        " AND EXISTS (SELECT 1 FROM volumes o"
        "  WHERE o.tenant_id = v.tenant_id AND o.kind = 'volume' AND o.name = growths.name)";
    struct statement columns = {0}, sql = {0};

    add_saved_columns(&columns);
    statement_add(&sql,
                  "UPDATE volumes SET (%s) = (SELECT %s FROM growths WHERE id = $1) WHERE id = $1",
                  columns.text, columns.text);
    return sql_run_each(db, LIST(keep_name_if_taken, sql.text), SQL_TEXT(id))
               ?: volumes_end_growth(db, id);
}

int volumes_end_growth(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM growths WHERE id = $1", SQL_TEXT(id));
}

#define IN_PLACE "node_id = $1 AND ($2 IS NULL OR pool = $2)"

/* It takes the same few statements for any number of volumes. */
int volumes_mark_lost(struct sql_db *db, const char *node_id, const char *pool, json_t **tenant_ids)
{
    // clang-format off
    static const char *const steps[] = {
        ("UPDATE volumes SET size_bytes = (SELECT size_bytes FROM growths WHERE id = volumes.id)"
         " WHERE " IN_PLACE " AND id IN (SELECT id FROM growths)"),
        "DELETE FROM growths WHERE id IN (SELECT id FROM volumes WHERE " IN_PLACE ")",
        /* Without QoS settings, a volume reserves nothing. */
        ("UPDATE volumes SET"
         " state = CASE WHEN " IS_AMONG("state", "$3") " THEN 'lost' ELSE state END,"
         " is_charged = FALSE, fill_from = NULL, percent = NULL, qos = '{}', policy_id = NULL"
         " WHERE " IN_PLACE),
        NULL,
    };
    // clang-format on
    const struct choice_set losable = table_states_before(&plain, VOLUME_LOST);

    return sql_run_each(db, steps, SQL_TEXT(node_id), SQL_TEXT(pool), SQL_TEXT(losable.text))
               ?: catalog_get_ids(db, tenant_ids,
                                  "SELECT DISTINCT tenant_id FROM volumes WHERE " IN_PLACE,
                                  SQL_TEXT(node_id), SQL_TEXT(pool));
}

int volumes_cancel_purges(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "UPDATE volumes SET purge_at = NULL, purge_run_us = NULL WHERE node_id = $1",
                   SQL_TEXT(node_id));
}

int volumes_forget_failed_moves(struct sql_db *db, const char *node_id)
{
    return sql_run(
        db, "UPDATE volumes SET last_failure = NULL WHERE node_id = $1 AND last_failure = $2",
        SQL_TEXT(node_id), SQL_TEXT(MOVE_FAILED));
}

int volumes_try_on_node(struct sql_db *db, const char *tenant_id, const char *from_id,
                        const char *pool, const char *to_id)
{
    return sql_run(db,
                   "UPDATE volumes SET node_id = $4"
                   " WHERE tenant_id = $1 AND kind = 'volume' AND node_id = $2 AND pool = $3",
                   SQL_TEXT(tenant_id), SQL_TEXT(from_id), SQL_TEXT(pool), SQL_TEXT(to_id));
}

// clang-format off
int volumes_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption)
{
    static const char *const steps[] = {
        ("UPDATE volumes SET node_id = $1 WHERE " IS_ON_NODE),
        ("UPDATE volumes SET last_failure = 'node_failed',"
         " size_bytes = (SELECT size_bytes FROM growths WHERE id = volumes.id)"
         " WHERE node_id = $1 AND id IN (SELECT id FROM growths)"
         " AND size_bytes > coalesce(" FILE_SIZE_OF("volumes") ", 0)"),
        "DELETE FROM growths WHERE id IN (SELECT id FROM volumes WHERE node_id = $1)",
        "UPDATE volumes SET fill_from = NULL, percent = NULL WHERE node_id = $1",
        /* A volume that the node has a record of is made anew from that. One with neither a record
         * nor data has been deleted since the backup, with two exceptions. A node is never told of
         * a lost volume again. And a node that has lost all its records may have any volume in a
         * pool that it cannot read. */
        ("DELETE FROM volumes WHERE node_id = $1 AND (" IS_ON_NODE
         " OR (" FILE_SIZE_OF("volumes") " IS NULL"
         "  AND state <> 'lost' AND NOT ($3 = 0 AND " FILE_IS_UNKNOWN ")))"),
        NULL,
    };

    return adoption_run(db, adoption, steps);
}

#define IS_LOST "(" MESSAGE("lost") " IS NOT NULL)"

int volumes_adopt(struct sql_db *db, const struct adoption *adoption)
{
    /* The node's volumes that are still in the table have data on the node, but no record there. */
    static const char *const settle_unrecorded[] = {
        ("UPDATE volumes SET last_failure = 'node_failed'"
         " WHERE node_id = $1 AND state = 'rolling_back'"),
        /* A longer file has grown since. A shorter one is damaged, as the node will find. */
        ("UPDATE volumes SET size_bytes = " FILE_SIZE_OF("volumes")
         " WHERE node_id = $1 AND size_bytes < " FILE_SIZE_OF("volumes")),
        ("UPDATE volumes SET state = 'available'"
         " WHERE node_id = $1 AND state NOT IN ('deleted', 'deleting', 'lost')"),
        (FREE_NAMES("volumes", "substr(volumes.id, 1, 3)", "volumes.tenant_id")),
        NULL,
    };
    static const struct field_sql values[] = {
        {"kind", "CASE o.kind WHEN 'vol' THEN 'volume' ELSE 'snapshot' END"},
        {"node_id", "$1"},
        {"name", "o.name"},
        {"state", "CASE WHEN " IS_LOST " THEN 'lost'"
                  " WHEN o.name IS NULL THEN 'deleted' ELSE 'available' END"},
        {"policy_id", MESSAGE_POLICY},
        /* Only the wall clock could tell how long a deleted volume has been kept, so its time
         * starts anew. */
        {"purge_run_us", "$4 + 1000000 * (" AS_NUMBER(MESSAGE_ABOUT("purge_at"))
                         " - " AS_NUMBER(MESSAGE_ABOUT("deleted_at")) ")"},
        {"is_charged", "NOT " IS_LOST},
        {0},
    };
    const struct adopted_rows rows = {&plain, "WHERE o.kind IN ('vol', 'snp')", .values = values};

    /* A deleted volume without a record may have been restored since, so only a person may purge
     * it. And a node is not told when the failure of a move is cleared, so its record of that
     * could keep a drain from trying again. */
    return volumes_cancel_purges(db, adoption->node_id)
           ?: adoption_run(db, adoption, settle_unrecorded)
           ?: adoption_insert(db, adoption, &rows)
           ?: volumes_forget_failed_moves(db, adoption->node_id);
}
// clang-format on
