#include "api/catalog/tenants.h"

static const struct table table = {"tenants", "t", &tenant_type,
                                   .derived = (const struct field_sql[]){POLICY_FIELDS("t"), {0}}};

const struct paged_list tenant_list = {&table, "t.name", "TRUE"};

int tenants_load(struct sql_db *db, const char *id, struct tenant *tenant)
{
    return table_load(db, &table, tenant, "WHERE id = $1", SQL_TEXT(id));
}

int tenants_select_all(struct sql_db *db, struct records *tenants)
{
    return table_select(db, &table, tenants, "");
}

int tenants_find(struct sql_db *db, const char *name, char id[ID_SIZE])
{
    return catalog_get_id(db, id, "SELECT id FROM tenants WHERE id = $1 OR name = $1",
                          SQL_TEXT(name));
}

int tenants_list_users_of(struct sql_db *db, const char *policy_id, json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT id FROM tenants WHERE $1 IS NULL OR policy_id = $1"
                           " UNION SELECT tenant_id FROM volumes WHERE policy_id = $1",
                           SQL_TEXT(policy_id));
}

int tenants_has_objects(struct sql_db *db, const char *id)
{
    return catalog_has_row(db,
                           "SELECT 1 FROM volumes WHERE tenant_id = $1"
                           " UNION ALL SELECT 1 FROM sessions WHERE tenant_id = $1",
                           SQL_TEXT(id));
}

int tenants_insert(struct sql_db *db, const struct tenant *tenant)
{
    return table_insert(db, &table, tenant);
}

int tenants_update(struct sql_db *db, const struct tenant *old, const struct tenant *new)
{
    return table_update(db, &table, old, new);
}

int tenants_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM tenants WHERE id = $1", SQL_TEXT(id));
}

int tenants_add_usage(struct sql_db *db, const char *id, int64_t bytes, int volumes, int snapshots)
{
    return sql_run(db,
                   "UPDATE tenants SET used_capacity_bytes = used_capacity_bytes + $2,"
                   " used_volumes = used_volumes + $3, used_snapshots = used_snapshots + $4"
                   " WHERE id = $1",
                   SQL_TEXT(id), SQL_INT(bytes), SQL_INT(volumes), SQL_INT(snapshots));
}

int tenants_recount_usage(struct sql_db *db)
{
    return sql_run(db, "UPDATE tenants SET (used_capacity_bytes, used_volumes, used_snapshots) = ("
                       " SELECT coalesce(sum(size_bytes), 0),"
                       "  count(CASE kind WHEN 'volume' THEN 1 END),"
                       "  count(CASE kind WHEN 'snapshot' THEN 1 END)"
                       " FROM volumes WHERE tenant_id = tenants.id AND is_charged)");
}

int tenants_set_unbalanced(struct sql_db *db, const char *id, bool is_unbalanced)
{
    return sql_run(db, "UPDATE tenants SET unbalanced = $2 WHERE id = $1 AND unbalanced <> $2",
                   SQL_TEXT(id), SQL_BOOL(is_unbalanced))
               ?: sql_changes(db);
}

int tenants_unbalance_on_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db,
                   "UPDATE tenants SET unbalanced = TRUE WHERE NOT unbalanced"
                   " AND id IN (SELECT tenant_id FROM shares WHERE node_id = $1)",
                   SQL_TEXT(node_id));
}

/* There can be more than threads, so a random order keeps any from waiting for ever. */
int tenants_list_unbalanced(struct sql_db *db, json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT id FROM tenants WHERE unbalanced ORDER BY random() LIMIT 64");
}

int tenants_adopt(struct sql_db *db, const struct adoption *adoption)
{
    const struct adopted_rows rows = {
        &table, "WHERE o.kind = 'ten'",
        (const struct field_sql[]){{"name", "o.name"}, {"policy_id", MESSAGE_POLICY}, {0}},
        .replaces = true};

    return adoption_run(db, adoption, LIST(FREE_NAMES("tenants", "'ten'", "''")))
               ?: adoption_insert(db, adoption, &rows);
}
