#include "api/catalog/pool_settings.h"

static const struct table table = {"pool_capacities", "c", .type = &pool_settings_type};

int pool_settings_load(struct sql_db *db, const char *id, struct pool_settings *settings)
{
    return table_load(db, &table, settings, "WHERE id = $1", SQL_TEXT(id));
}

int pool_settings_find(struct sql_db *db, const char *node_id, const char *name,
                       struct pool_settings *settings)
{
    return table_load(db, &table, settings, "WHERE name = $2 AND $1 IN ('', node_id)",
                      SQL_TEXT(node_id), SQL_TEXT(name));
}

int pool_settings_insert(struct sql_db *db, const struct pool_settings *settings)
{
    return table_insert(db, &table, settings);
}

int pool_settings_update(struct sql_db *db, const struct pool_settings *old,
                         const struct pool_settings *new)
{
    return table_update(db, &table, old, new);
}

int pool_settings_end_abandoning(struct sql_db *db, const char *id)
{
    return sql_run(db, "UPDATE pool_capacities SET is_abandoning = FALSE WHERE id = $1",
                   SQL_TEXT(id));
}

int pool_settings_adopt(struct sql_db *db, const struct adoption *adoption)
{
    const struct adopted_rows rows = {
        &table, "WHERE o.kind = 'pol' ORDER BY o.generation DESC ON CONFLICT DO NOTHING",
        .values = (const struct field_sql[]){{"node_id", "$1"}, {0}}};

    // clang-format off
    return adoption_run(db, adoption, LIST(
               "DELETE FROM pool_capacities WHERE node_id = $1"
               " AND name IN (SELECT " MESSAGE("name") " FROM node_objects WHERE kind = 'pol')"))
           ?: adoption_insert(db, adoption, &rows);
    // clang-format on
}
