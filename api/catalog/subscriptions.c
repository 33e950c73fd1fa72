#include "api/catalog/subscriptions.h"

#include <sys/param.h>

#include "api/catalog/catalog.h"
#include "api/catalog/outbox.h"
#include "common/macros.h"

static int tell(struct sql_db *db, const char *node_id, const char *id)
{
    return change_record(db, node_id, id)
               ?: sql_run(db,
                          "INSERT INTO holders (object_id, node_id, generation)"
                          " VALUES ($1, $2, (SELECT generation FROM catalog))"
                          " ON CONFLICT (object_id, node_id) DO UPDATE SET generation = "
                          "excluded.generation",
                          SQL_TEXT(id), SQL_TEXT(node_id));
}

int holders_add(struct sql_db *db, const char *node_id, const char *id)
{
    int r = *id ? catalog_has_row(db, "SELECT 1 FROM holders WHERE object_id = $1 AND node_id = $2",
                                  SQL_TEXT(id), SQL_TEXT(node_id))
                : 1;

    return r == 0 ? tell(db, node_id, id) : MIN(r, 0);
}

int holders_follow_volume(struct sql_db *db, const char *volume_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT node_id, v.policy_id AS own, t.policy_id AS tenants, tenant_id"
                    " FROM volumes v JOIN tenants t ON t.id = tenant_id WHERE v.id = $1",
                    SQL_TEXT(volume_id));

    for (int column = 1; r == 0 && column < sql_column_count(row); column++)
        r = holders_add(db, sql_text(row, 0), sql_text(row, column));
    return r;
}

int holders_tell(struct sql_db *db, const char *id)
{
    json_auto_t *nodes = NULL;
    char policy_id[ID_SIZE] = "";
    int r = catalog_get_id(db, policy_id, "SELECT (SELECT policy_id FROM tenants WHERE id = $1)",
                           SQL_TEXT(id))
                ?: catalog_get_ids(db, &nodes, "SELECT node_id FROM holders WHERE object_id = $1",
                                   SQL_TEXT(id));

    for_each_id (node_id, nodes)
        r = r ?: holders_add(db, node_id, policy_id) ?: tell(db, node_id, id);
    return r;
}

int holders_dismiss(struct sql_db *db, const char *id)
{
    json_auto_t *nodes = NULL;
    int r = catalog_get_ids(
        db, &nodes, "DELETE FROM holders WHERE object_id = $1 RETURNING node_id", SQL_TEXT(id));

    for_each_id (node_id, nodes)
        r = r ?: change_record_tombstone(db, node_id, id);
    return r;
}
