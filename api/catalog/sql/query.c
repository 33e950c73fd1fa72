#include "api/catalog/sql/query.h"

#include <assert.h>
#include <stdio.h>

struct choice_set choice_set(const char *const *choices, unsigned bits)
{
    struct choice_set set = {" "};

    for (size_t i = 0, used = 1; choices[i]; i++) {
        if (bits >> i & 1)
            used += snprintf(set.text + used, sizeof(set.text) - used, "%s ", choices[i]);
        assert(used < sizeof(set.text));
    }
    return set;
}

int catalog_get_ids_values(struct sql_db *db, json_t **ids, const char *sql,
                           const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    *ids = json_array();
    while (r >= 0 && (r = sql_next(row)) > 0)
        r = json_array_append_new(*ids, json_string(sql_text(row, 0))) < 0 ? -ENOMEM : 0;
    return r;
}

int ids_apply(struct sql_db *db, const json_t *ids, int (*apply)(struct sql_db *db, const char *id))
{
    int r = 0;

    for_each_id (id, ids)
        r = r < 0 ? r : apply(db, id);
    return MIN(r, 0);
}

int catalog_has_row_values(struct sql_db *db, const char *sql, const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    return r < 0 ? r : sql_next(row);
}

int catalog_begin_try(struct sql_db *db)
{
    return sql_run(db, "SAVEPOINT attempt");
}

int catalog_end_try(struct sql_db *db, bool keeps, int result)
{
    int r = result < 0 || !keeps ? sql_run(db, "ROLLBACK TO SAVEPOINT attempt") : 0;

    return r ?: sql_run(db, "RELEASE SAVEPOINT attempt") ?: result;
}
