#include "common/sql/sql.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

int sql_query_values(struct sql_db *db, struct sql_row **row, const char *sql,
                     const struct sql_value *values)
{
    sql_finish(row);
    return db->driver->query(db, sql, values, row);
}

int sql_next(struct sql_row *row)
{
    return row->db->driver->rows->next(row);
}

void sql_finish(struct sql_row **row)
{
    if (*row)
        (*row)->db->driver->rows->finish(*row);
    *row = NULL;
}

void sql_close(struct sql_db **db)
{
    if (*db)
        (*db)->driver->close(*db);
    *db = NULL;
}

int sql_run_values(struct sql_db *db, const char *sql, const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    if (r < 0)
        return r;
    do
        r = sql_next(row);
    while (r > 0);
    return r;
}

int sql_run_each_values(struct sql_db *db, const char *const *list, const struct sql_value *values)
{
    int r = 0;

    for (; r == 0 && *list; list++)
        r = sql_run_values(db, *list, values);
    return r;
}

int sql_get_values(struct sql_db *db, struct sql_row **row, const char *sql,
                   const struct sql_value *values)
{
    int r = sql_query_values(db, row, sql, values);

    if (r == 0)
        r = sql_next(*row);
    return r == 0 ? -ENOENT : MIN(r, 0);
}

int sql_get_count_values(struct sql_db *db, uint64_t *count, const char *sql,
                         const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get_values(db, &row, sql, values);

    if (r == 0)
        *count = sql_int(row, 0);
    return r;
}

int sql_select_values(struct sql_db *db, const struct sql_target *targets, const char *sql,
                      const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get_values(db, &row, sql, values);

    if (r == 0)
        sql_read(row, targets);
    return r;
}

const char *sql_optional_text(struct sql_row *row, int column)
{
    return row->db->driver->rows->text(row, column);
}

const char *sql_text(struct sql_row *row, int column)
{
    return sql_optional_text(row, column) ?: "";
}

int64_t sql_int(struct sql_row *row, int column)
{
    return row->db->driver->rows->integer(row, column);
}

bool sql_bool(struct sql_row *row, int column)
{
    return sql_int(row, column) != 0;
}

double sql_real(struct sql_row *row, int column)
{
    return row->db->driver->rows->real(row, column);
}

void sql_copy_text(struct sql_row *row, int column, char *text, size_t size)
{
    snprintf(text, size, "%s", sql_text(row, column));
}

void sql_read(struct sql_row *row, const struct sql_target *targets)
{
    int column = 0;

    for (const struct sql_target *to = targets; to->type; to++, column++) {
        if (to->type == SQL_TYPE_TEXT)
            sql_copy_text(row, column, to->place, to->size);
        else if (to->type == SQL_TYPE_BOOL)
            *(bool *)to->place = sql_bool(row, column);
        else if (to->type == SQL_TYPE_REAL)
            *(double *)to->place = sql_real(row, column);
        else
            *(int64_t *)to->place = sql_int(row, column);
    }
    assert(column == sql_column_count(row));
}

int sql_column_count(struct sql_row *row)
{
    return row->db->driver->rows->column_count(row);
}

const char *sql_column_name(struct sql_row *row, int column)
{
    return row->db->driver->rows->column_name(row, column);
}

enum sql_type sql_column_type(struct sql_row *row, int column)
{
    return row->db->driver->rows->column_type(row, column);
}

int sql_changes(struct sql_db *db)
{
    return db->driver->changes(db);
}

int sql_begin(struct sql_db *db)
{
    return db->driver->begin(db);
}

int sql_end(struct sql_db *db, int result)
{
    int r = result < 0 ? result : sql_run(db, "COMMIT");

    if (r >= 0)
        return result;
    db->driver->roll_back(db);
    return r;
}

int sql_check_version(const struct sql_schema *schema, bool is_empty, int32_t application_id,
                      size_t version, struct error *error)
{
    if (!is_empty && application_id != schema->application_id)
        return error_set(error, -EINVAL, "it holds something else; name another");
    if (version > schema->migration_count)
        return error_set(error, -EPROTO,
                         "it has version %zu and this program knows up to %zu; run a newer Berth",
                         version, schema->migration_count);
    return 0;
}
