#include "api/catalog/views/check_rules.h"

#include "api/catalog/sql/adoption.h"

// clang-format off
/* Whatever has a change under way may differ for a moment. */
#define IS_SETTLED(id) id " NOT IN (SELECT object_id FROM changes)"
#define HAS_NO_RECORD "id NOT IN (SELECT id FROM node_objects) AND " IS_SETTLED("id")
#define WHOLE_VOLUMES                                                                              \
    "SELECT id, pool, size_bytes FROM volumes v WHERE node_id = $1"                                \
    " AND state NOT IN ('creating', 'deleting', 'lost') AND NOT " FILE_IS_UNKNOWN
#define STRAYS(kind, table)                                                                        \
    "SELECT id, NULL, 0 FROM node_objects WHERE kind = '" kind "' AND " IS_SETTLED("id")           \
    " AND id NOT IN (SELECT id FROM " table ")"
#define RECORDED(field) "CAST(o.message ->> '" field "' AS BIGINT)"
#define CHARGED(amount)                                                                            \
    "(SELECT coalesce(sum(" amount "), 0) FROM volumes WHERE tenant_id = t.id AND is_charged)"

const struct check_rule check_rules[] = {
    {"pool_down",
     "It is missing or has failed, so its data was not checked. Bring it back, or abandon it.",
     REMEDY_NONE, "SELECT node_id, name, 0 FROM pools WHERE node_id = $1 AND " POOL_IS_DOWN},

    {"missing_data", "Its pool has no data of it. Put the data back, or delete it.", REMEDY_NONE,
     WHOLE_VOLUMES " AND " FILE_SIZE_OF("v") " IS NULL"},

    {"short_data", "Its data is shorter than it should be. Put all of it back, or delete it.",
     REMEDY_NONE, WHOLE_VOLUMES " AND state <> 'growing' AND " FILE_SIZE_OF("v") " < size_bytes"},

    {"long_data", "It had grown since the catalog's backup. Resize it to the size of its data.",
     REMEDY_NONE, WHOLE_VOLUMES " AND " FILE_SIZE_OF("v") " > size_bytes"
     " AND id IN (SELECT id FROM volume_health WHERE node_id = $1 AND health = 'damaged')"},

    {"damaged_data", "Its pool has lost a part of its map. Roll it back, or delete it.",
     REMEDY_NONE, WHOLE_VOLUMES " AND EXISTS (SELECT 1 FROM node_files f"
     " WHERE f.id = v.id AND f.pool = v.pool AND f.is_damaged)"},

    {"misplaced_data", "The catalog has it elsewhere. Move or remove this data by hand.",
     REMEDY_NONE,
     "SELECT f.id, f.pool, 0 FROM node_files f JOIN volumes v USING (id)"
     " WHERE f.size_bytes IS NOT NULL AND " IS_SETTLED("id")
     " AND (f.pool <> v.pool OR (v.node_id <> $1"
     "  AND f.pool NOT IN (SELECT name FROM pools WHERE node_id = $1 AND shared_id IS NOT NULL)))"},

    {"orphan", "The catalog does not know it. Save its data if you need it, and delete the orphan.",
     REMEDY_NONE,
     "SELECT id, pool, 0 FROM (SELECT id, pool FROM node_files WHERE size_bytes IS NOT NULL"
     " UNION SELECT id, message ->> 'pool' FROM node_objects WHERE kind IN ('vol', 'snp')) AS found"
     " WHERE id NOT IN (SELECT id FROM volumes) AND " IS_SETTLED("id")},

    {"unfinished_copy", "A copy that nothing waits for has left data.", REMEDY_DROP_COPY,
     "SELECT id, pool, 0 FROM node_files WHERE has_unpublished AND " IS_SETTLED("id")},

    {"stray_attachment", "Only the node has it. A repair fences it.", REMEDY_TOMBSTONE,
     STRAYS("att", "attachments WHERE session_id IN (SELECT id FROM sessions WHERE node_id = $1)")},

    {"stray_session", "Only the node has it. A repair ends it.", REMEDY_TOMBSTONE,
     STRAYS("ses", "sessions")},
    {"stray_move", "The copy of a move that has ended. A repair deletes it.", REMEDY_TOMBSTONE,
     STRAYS("mov", "moves")},
    {"stray_record",
     "It has gone to another node. A repair makes this one forget it, and keeps all data.",
     REMEDY_RELEASE,
     "SELECT id, NULL, 0 FROM node_objects JOIN volumes USING (id)"
     " WHERE node_id <> $1 AND " IS_SETTLED("id")},

    /* Sending it again could bring back a credential that has been spent. */
    {"lost_attachment", "The node does not know it. A repair detaches it.", REMEDY_DETACH,
     "SELECT id, NULL, 0 FROM attachments WHERE " HAS_NO_RECORD
     " AND session_id IN (SELECT id FROM sessions WHERE node_id = $1)"},

    {"lost_record", "The node's record of it is missing or old. A repair sends it again.",
     REMEDY_RESEND,
     "SELECT id, NULL, 0 FROM (SELECT object_id AS id, node_id FROM subscriptions"
     "  UNION ALL SELECT id, node_id FROM pool_capacities"
     " ) AS settings WHERE node_id = $1 AND " HAS_NO_RECORD
     " UNION ALL SELECT id, pool, size_bytes + revision FROM volumes v WHERE node_id = $1"
     " AND state <> 'lost' AND " IS_SETTLED("id") " AND " FILE_SIZE_OF("v") " >= size_bytes"
     " AND NOT EXISTS (SELECT 1 FROM node_objects o WHERE o.id = v.id"
     "  AND " RECORDED("size_bytes") " = v.size_bytes AND " RECORDED("revision") " = v.revision)"},

    {"wrong_usage", "What the tenant is charged is not the sum of what it has.", REMEDY_RECOUNT,
     "SELECT id, NULL, 0 FROM tenants t WHERE used_capacity_bytes <> " CHARGED("size_bytes")
     " OR used_volumes <> " CHARGED("CASE kind WHEN 'volume' THEN 1 END")
     " OR used_snapshots <> " CHARGED("CASE kind WHEN 'snapshot' THEN 1 END")},
    {0},
};
// clang-format on

int check_rule_select(struct sql_db *db, const struct check_rule *rule, const char *node_id,
                      struct sql_row **findings)
{
    return sql_query(db, findings, rule->select, SQL_TEXT(node_id));
}

int check_rule_next(struct sql_row *findings, struct finding *finding)
{
    int r = sql_next(findings);

    if (r > 0)
        sql_read(findings,
                 SQL_TARGETS(INTO(finding->id), INTO(finding->pool), INTO(finding->version)));
    return r;
}

int check_is_expected(struct sql_db *db, const char *node_id, const char *id)
{
    return catalog_has_row(
        db,
        "SELECT 1 FROM (SELECT id FROM volumes WHERE node_id = $2 UNION ALL SELECT id FROM tenants"
        " UNION ALL SELECT id FROM qos_policies UNION ALL SELECT id FROM pool_capacities"
        ") AS known WHERE id = $1",
        SQL_TEXT(id), SQL_TEXT(node_id));
}
