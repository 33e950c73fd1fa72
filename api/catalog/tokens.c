#include "api/catalog/tokens.h"

#include <time.h>

static const struct table table = {
    "tokens", "k", &token_type, .joins = "LEFT JOIN tenants t ON t.id = k.tenant_id",
    .derived = (const struct field_sql[]){
        {"requests_per_second", "t.requests_per_second"},
        {"is_suspended", "t.state <> 'active'"},
        {"may_be_revoked", "NOT k.is_from_file AND (SELECT outdated FROM catalog)"},
        {0},
    }};

const struct paged_list token_list = {&table, "k.id", "k.owner_id = $3"};

int tokens_load(struct sql_db *db, const char *id, struct token *token)
{
    return table_load(db, &table, token, "WHERE k.id = $1", SQL_TEXT(id));
}

int tokens_load_by_hash(struct sql_db *db, const char *hash, struct token *token)
{
    return table_load(db, &table, token, "WHERE k.hash = $1", SQL_TEXT(hash));
}

int tokens_have_one_from_file(struct sql_db *db)
{
    return catalog_has_row(db, "SELECT 1 FROM tokens WHERE is_from_file");
}

int tokens_count_unexpired(struct sql_db *db, const char *owner_id, uint64_t *count)
{
    return sql_get_count(db, count,
                         "SELECT count(*) FROM tokens WHERE owner_id = $1"
                         " AND (expires_at IS NULL OR expires_at > $2)",
                         SQL_TEXT(owner_id), SQL_INT(time(NULL)));
}

int tokens_insert(struct sql_db *db, const struct token *token)
{
    return table_insert(db, &table, token);
}

int tokens_remove(struct sql_db *db, const char *id, const char *owner_id)
{
    return sql_run(db, "DELETE FROM tokens WHERE id = $1 AND owner_id = $2", SQL_TEXT(id),
                   SQL_TEXT(owner_id));
}

int tokens_remove_of_tenant(struct sql_db *db, const char *tenant_id)
{
    return sql_run(db, "DELETE FROM tokens WHERE tenant_id = $1", SQL_TEXT(tenant_id));
}

int tokens_remove_operators(struct sql_db *db)
{
    return sql_run(db, "DELETE FROM tokens WHERE role = $1", SQL_TEXT(role_names[ROLE_OPERATOR]));
}

int tokens_remove_expired(struct sql_db *db, const char *owner_id, int64_t run_us)
{
    return sql_run(db, "DELETE FROM tokens WHERE owner_id = $1 AND expires_run_us <= $2",
                   SQL_TEXT(owner_id), SQL_INT(run_us));
}

int tokens_remove_issued(struct sql_db *db)
{
    return sql_run(db, "DELETE FROM tokens WHERE NOT is_from_file") ?: sql_changes(db);
}
