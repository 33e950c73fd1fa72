#include "api/catalog/tenant_defaults.h"

#include "api/catalog/sql/fragments.h"
#include "api/catalog/sql/table.h"

static const struct table table = {"tenant_defaults", "d", &tenant_defaults_type,
                                   .derived = (const struct field_sql[]){POLICY_FIELDS("d"), {0}}};

int tenant_defaults_load(struct sql_db *db, struct tenant_defaults *defaults)
{
    *defaults = tenant_defaults_none();
    return ignore_missing(table_load(db, &table, defaults, ""));
}

int tenant_defaults_store(struct sql_db *db, const struct tenant_defaults *defaults)
{
    return sql_run(db, "DELETE FROM tenant_defaults") ?: table_insert(db, &table, defaults);
}
