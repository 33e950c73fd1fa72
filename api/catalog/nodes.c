#include "api/catalog/nodes.h"

static const struct table plain = {"nodes", "n", .type = &node_type};
static const struct table counted = {
    "nodes", "n", &node_type,
    .derived = (const struct field_sql[]){
        {"volumes", "(SELECT count(*) FROM volumes WHERE node_id = n.id)"}, {0}}};

const struct paged_list node_list = {&counted, "n.id", "TRUE"};

int nodes_load(struct sql_db *db, const char *id, struct storage_node *node)
{
    return table_load(db, &plain, node, "WHERE id = $1", SQL_TEXT(id));
}

int nodes_load_counted(struct sql_db *db, const char *id, struct storage_node *node)
{
    return table_load(db, &counted, node, "WHERE id = $1", SQL_TEXT(id));
}

int nodes_find(struct sql_db *db, const char *name, char id[ID_SIZE])
{
    return catalog_get_id(db, id, "SELECT id FROM nodes WHERE id = $1 OR name = $1",
                          SQL_TEXT(name));
}

int nodes_select_monitored(struct sql_db *db, bool is_cluster, struct records *nodes)
{
    return table_select(
        db, &plain, nodes,
        "WHERE state <> 'retired'"
        " AND (reachable OR $1 OR EXISTS (SELECT 1 FROM volumes WHERE node_id = n.id))",
        SQL_BOOL(is_cluster));
}

int nodes_select_sharing_pool(struct sql_db *db, const char *node_id, const char *pool,
                              struct records *nodes)
{
    return table_select(
        db, &plain, nodes,
        "WHERE state <> 'retired' AND id IN (SELECT q.node_id FROM pools p JOIN pools q"
        " ON q.name = p.name AND q.shared_id = p.shared_id"
        " WHERE p.node_id = $1 AND p.name = $2 AND q.node_id <> $1)",
        SQL_TEXT(node_id), SQL_TEXT(pool));
}

int nodes_insert(struct sql_db *db, const struct storage_node *node)
{
    return table_insert(db, &plain, node);
}

int nodes_update(struct sql_db *db, const struct storage_node *old, const struct storage_node *new)
{
    return table_update(db, &plain, old, new);
}

static const char *const conditions[] = {
    [NODES_ALL] = "TRUE",
    [NODES_NOT_RETIRED] = "state <> 'retired'",
    [NODES_JOINED] = "address IS NOT NULL",
    [NODES_JOINED_NOT_RETIRED] = "address IS NOT NULL AND state <> 'retired'",
    [NODES_ANSWERING] = "reachable OR trouble IS NOT NULL",
    [NODES_REACHABLE] = "reachable",
    [NODES_UNREACHABLE] = "NOT reachable AND state <> 'retired'",
    [NODES_WITH_POOLS] = "reachable AND EXISTS (SELECT 1 FROM pools WHERE node_id = n.id)",
    [NODES_DRAINING] = "state = 'draining' AND reachable",
    [NODES_UNADOPTED] = "unadopted AND address IS NOT NULL",
    [NODES_TO_ADOPT] = ("unadopted AND (reachable OR trouble = '" NODE_MISMATCHED "')"),
    [NODES_RETIRED_WITH_CHARGES] =
        "state = 'retired' AND EXISTS (SELECT 1 FROM volumes WHERE node_id = n.id AND is_charged)",
};

/* One drain runs at a time, so a random order keeps any from waiting for ever. */
int nodes_list(struct sql_db *db, enum node_set set, json_t **ids)
{
    struct statement sql = {0};

    statement_add(&sql, "SELECT id FROM nodes n WHERE %s ORDER BY %s", conditions[set],
                  set == NODES_DRAINING ? "random()" : "id");
    return catalog_get_ids(db, ids, sql.text);
}

int nodes_exist(struct sql_db *db, enum node_set set)
{
    struct statement sql = {0};

    statement_add(&sql, "SELECT 1 FROM nodes n WHERE %s LIMIT 1", conditions[set]);
    return catalog_has_row(db, sql.text);
}

int nodes_list_replaced(struct sql_db *db, const char *present_id, json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT id FROM nodes n WHERE id <> $1"
                           " AND NOT EXISTS (SELECT 1 FROM volumes WHERE node_id = n.id)",
                           SQL_TEXT(present_id));
}

int nodes_mark_replaced(struct sql_db *db, const char *present_id)
{
    return sql_run(
        db, "UPDATE nodes SET reachable = FALSE WHERE reachable AND id <> $1 AND address IS NULL",
        SQL_TEXT(present_id));
}

int nodes_mark_unverified(struct sql_db *db)
{
    return sql_run(db, "UPDATE nodes SET unchecked_at = (SELECT generation FROM catalog)"
                       " WHERE unchecked_at IS NULL");
}

int nodes_mark_verified(struct sql_db *db, const char *id)
{
    return sql_run(
        db, "UPDATE nodes SET unchecked_at = NULL WHERE id = $1 AND unchecked_at IS NOT NULL",
        SQL_TEXT(id));
}

int nodes_mark_unadopted(struct sql_db *db, const char *id)
{
    return sql_run(db,
                   id ? "UPDATE nodes SET unadopted = TRUE WHERE id = $1 AND NOT unadopted"
                      : "UPDATE nodes SET unadopted = TRUE WHERE state <> 'retired'",
                   SQL_TEXT(id));
}

int nodes_end_adoption(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption,
                        LIST("UPDATE nodes SET unadopted = FALSE, unchecked_at = NULL,"
                             " reachable = TRUE, trouble = NULL WHERE id = $1"));
}
