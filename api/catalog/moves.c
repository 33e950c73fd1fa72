#include "api/catalog/moves.h"

#include "api/catalog/sql/adoption.h"

static const struct table table = {"moves", "m", &move_type,
                                   .joins = "JOIN volumes v ON v.id = m.volume_id",
                                   .derived = (const struct field_sql[]){
                                       {"tenant_id", "v.tenant_id"},
                                       {"volume_node_id", "v.node_id"},
                                       {"size_bytes", "v.size_bytes"},
                                       {"block_bytes", "v.block_bytes"},
                                       {"thick", "v.thick"},
                                       {"has_data", "m.copied_bytes > 0"},
                                       {0},
                                   }};

int moves_load(struct sql_db *db, const char *id, struct move *move)
{
    return table_load(db, &table, move,
                      kind_of(id) == KIND_MOVE ? "WHERE m.id = $1" : "WHERE m.volume_id = $1",
                      SQL_TEXT(id));
}

int moves_insert(struct sql_db *db, const struct move *move)
{
    return table_insert(db, &table, move);
}

int moves_update(struct sql_db *db, const struct move *old, const struct move *new)
{
    return table_update(db, &table, old, new);
}

int moves_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM moves WHERE id = $1", SQL_TEXT(id));
}

int moves_involve(struct sql_db *db, const char *node_id)
{
    return catalog_has_row(db, "SELECT 1 FROM moves WHERE $1 IN (from_node_id, to_node_id)",
                           SQL_TEXT(node_id));
}

int moves_list_copyable(struct sql_db *db, bool is_cluster, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT id FROM (SELECT m.id, row_number() OVER (PARTITION BY tenant_id"
        "  ORDER BY copied_bytes DESC, m.ordered_us, m.id) AS place"
        "  FROM moves m JOIN volumes v ON v.id = volume_id WHERE NOT is_copied"
        "  AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id IN (from_node_id, to_node_id)"
        "   AND $1 AND NOT reachable)) AS ranked"
        " WHERE place <= $2 ORDER BY place, random() LIMIT 64",
        SQL_BOOL(is_cluster), SQL_INT(MOVES_COPIED_PER_TENANT_MAX));
}

/* A snapshot waits until its volume has gone, so that it can follow. */
int moves_list_drainable(struct sql_db *db, const char *node_id, unsigned most, json_t **volume_ids)
{
    return catalog_get_ids(
        db, volume_ids,
        "SELECT v.id FROM volumes v JOIN pools p ON p.node_id = v.node_id AND p.name = v.pool"
        " WHERE v.node_id = $1 AND shared_id IS NULL AND NOT " POOL_IS_DOWN
        " AND v.state IN ('available', 'deleted')"
        " AND coalesce(last_failure, '') <> $3 AND percent IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)"
        " AND NOT EXISTS (SELECT 1 FROM volumes o WHERE v.kind = 'snapshot' AND o.id = v.source_id"
        "  AND o.node_id = $1 AND o.state <> 'lost')"
        " ORDER BY random() LIMIT (SELECT CASE WHEN count(*) < $2 THEN $2 - count(*) ELSE 0 END"
        "  FROM moves WHERE from_node_id = $1)",
        SQL_TEXT(node_id), SQL_INT(most), SQL_TEXT(MOVE_FAILED));
}

// clang-format off
#define MOVING "SELECT volume_id FROM moves m JOIN volumes v ON v.id = volume_id WHERE "
#define IS_AT(node, pool) "(" node " = $1 AND ($2 IS NULL OR " pool " = $2))"

int moves_prepare_for_loss(struct sql_db *db, const char *node_id, const char *pool,
                           json_t **turning_back, json_t **ending)
{
    const struct sql_value *place = SQL_VALUES(SQL_TEXT(node_id), SQL_TEXT(pool));

    /* A copy whose source is gone has nowhere to turn back to. */
    return sql_run_values(db, "UPDATE moves SET from_node_id = to_node_id, from_pool = to_pool"
                          " WHERE is_copied AND " IS_AT("from_node_id", "from_pool"), place)
        ?: catalog_get_ids_values(db, turning_back,
                                  MOVING "is_copied AND " IS_AT("v.node_id", "v.pool")
                                  " AND NOT " IS_AT("from_node_id", "from_pool"), place)
        ?: catalog_get_ids_values(db, ending,
                                  MOVING "(" IS_AT("v.node_id", "v.pool")
                                  " AND (NOT is_copied OR " IS_AT("from_node_id", "from_pool") "))"
                                  " OR (" IS_AT("to_node_id", "to_pool") " AND NOT is_copied)",
                                  place);
}

#define HAS_ARRIVED                                                                                \
    "EXISTS (SELECT 1 FROM node_objects o WHERE o.id = v.id"                                       \
    " AND " AS_NUMBER(MESSAGE("term")) " >= v.term)"
// clang-format on

int moves_list_unarrived(struct sql_db *db, const char *node_id, json_t **volume_ids)
{
    return catalog_get_ids(db, volume_ids,
                           MOVING "is_copied AND v.node_id = $1 AND NOT " HAS_ARRIVED,
                           SQL_TEXT(node_id));
}

int moves_list_adopted(struct sql_db *db, const char *node_id, json_t **volume_ids)
{
    return catalog_get_ids(db, volume_ids,
                           MOVING HAS_ARRIVED
                           " OR (NOT is_copied AND ($1 IN (from_node_id, to_node_id)"
                           " OR v.id IN (SELECT id FROM node_objects)))",
                           SQL_TEXT(node_id));
}
