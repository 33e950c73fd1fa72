#include "api/catalog/subscriptions.h"

#include "api/catalog/outbox.h"

static int notify_node(struct sql_db *db, const char *node_id, const char *id)
{
    return outbox_add(db, node_id, id)
               ?: sql_run(db,
                          "INSERT INTO subscriptions (object_id, node_id, generation)"
                          " VALUES ($1, $2, (SELECT generation FROM catalog))"
                          " ON CONFLICT (object_id, node_id)"
                          " DO UPDATE SET generation = excluded.generation",
                          SQL_TEXT(id), SQL_TEXT(node_id));
}

int subscriptions_add(struct sql_db *db, const char *node_id, const char *id)
{
    int r = *id ? catalog_has_row(
                      db, "SELECT 1 FROM subscriptions WHERE object_id = $1 AND node_id = $2",
                      SQL_TEXT(id), SQL_TEXT(node_id))
                : 1;

    return r == 0 ? notify_node(db, node_id, id) : MIN(r, 0);
}

int subscriptions_follow_volume(struct sql_db *db, const char *volume_id)
{
    char node_id[ID_SIZE], needed[3][ID_SIZE];
    int r = sql_select(
        db, SQL_TARGETS(INTO(node_id), INTO(needed[0]), INTO(needed[1]), INTO(needed[2])),
        "SELECT node_id, v.policy_id, t.policy_id, tenant_id"
        " FROM volumes v JOIN tenants t ON t.id = tenant_id WHERE v.id = $1",
        SQL_TEXT(volume_id));

    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(needed); i++)
        r = subscriptions_add(db, node_id, needed[i]);
    return r;
}

int subscriptions_notify(struct sql_db *db, const char *id)
{
    json_auto_t *nodes = NULL;
    char policy_id[ID_SIZE] = "";
    int r =
        catalog_get_id(db, policy_id, "SELECT (SELECT policy_id FROM tenants WHERE id = $1)",
                       SQL_TEXT(id))
            ?: catalog_get_ids(db, &nodes, "SELECT node_id FROM subscriptions WHERE object_id = $1",
                               SQL_TEXT(id));

    for_each_id (node_id, nodes)
        r = r ?: subscriptions_add(db, node_id, policy_id) ?: notify_node(db, node_id, id);
    return r;
}

int subscriptions_end(struct sql_db *db, const char *id)
{
    json_auto_t *nodes = NULL;
    int r = catalog_get_ids(db, &nodes,
                            "DELETE FROM subscriptions WHERE object_id = $1 RETURNING node_id",
                            SQL_TEXT(id));

    for_each_id (node_id, nodes)
        r = r ?: outbox_add_tombstone(db, node_id, id, REMOVES_OBJECT);
    return r;
}

int subscriptions_forget_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "DELETE FROM subscriptions WHERE node_id = $1", SQL_TEXT(node_id));
}

int subscriptions_exist(struct sql_db *db, const char *id)
{
    return catalog_has_row(db, "SELECT 1 FROM subscriptions WHERE object_id = $1", SQL_TEXT(id));
}

int subscriptions_list_reachable_nodes(struct sql_db *db, const char *id, json_t **node_ids)
{
    return catalog_get_ids(db, node_ids,
                           "SELECT id FROM subscriptions JOIN nodes ON id = node_id"
                           " WHERE object_id = $1 AND reachable ORDER BY id",
                           SQL_TEXT(id));
}

int subscriptions_list_tenants(struct sql_db *db, const char *node_id, json_t **tenant_ids)
{
    return catalog_get_ids(db, tenant_ids,
                           "SELECT object_id FROM subscriptions WHERE node_id = $1"
                           " AND " ID_STARTS_WITH("object_id", "ten") " LIMIT 50000",
                           SQL_TEXT(node_id));
}

int subscriptions_adopt(struct sql_db *db, const struct adoption *adoption)
{
    static const char *const steps[] = {
        ("INSERT INTO subscriptions (object_id, node_id, generation)"
         " SELECT id, $1, generation FROM node_objects WHERE kind IN ('ten', 'qos')"
         " ON CONFLICT (object_id, node_id) DO UPDATE SET generation = excluded.generation"),
        ("INSERT INTO subscriptions (object_id, node_id)"
         " SELECT DISTINCT tenant_id, $1 FROM volumes WHERE node_id = $1 ON CONFLICT DO NOTHING"),
        NULL,
    };

    return adoption_run(db, adoption, steps);
}
