#include "api/catalog/policies.h"

static const struct table table = {"qos_policies", "p", .type = &policy_type};

const struct paged_list policy_list = {&table, "p.name", "TRUE"};

int policies_load(struct sql_db *db, const char *name, struct policy *policy)
{
    return table_load(db, &table, policy, "WHERE id = $1 OR name = $1", SQL_TEXT(name));
}

int policies_count(struct sql_db *db, uint64_t *count)
{
    return sql_get_count(db, count, "SELECT count(*) FROM qos_policies");
}

int policies_is_in_use(struct sql_db *db, const char *id)
{
    return catalog_has_row(db,
                           "SELECT 1 FROM tenants WHERE policy_id = $1"
                           " UNION ALL SELECT 1 FROM volumes WHERE policy_id = $1",
                           SQL_TEXT(id));
}

int policies_insert(struct sql_db *db, const struct policy *policy)
{
    return table_insert(db, &table, policy);
}

int policies_update(struct sql_db *db, const struct policy *old, const struct policy *new)
{
    return table_update(db, &table, old, new);
}

int policies_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM qos_policies WHERE id = $1", SQL_TEXT(id));
}

int policies_adopt(struct sql_db *db, const struct adoption *adoption)
{
    const struct adopted_rows rows = {&table, "WHERE o.kind = 'qos'",
                                      (const struct field_sql[]){{"name", "o.name"}, {0}},
                                      .replaces = true};

    return adoption_run(db, adoption, LIST(FREE_NAMES("qos_policies", "'qos'", "''")))
               ?: adoption_insert(db, adoption, &rows);
}
