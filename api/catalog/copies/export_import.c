#include "api/catalog/copies/export_import.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "api/catalog/catalog.h"
#include "api/catalog/schema.h"
#include "common/file.h"
#include "common/log.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"
#include "common/sql/sqlite_reserve.h"
#include "model/field.h"

enum {
    COLUMNS_MAX = RECORD_FIELDS_MAX,
    STATEMENT_SIZE = 2048,
};

typedef int table_copier(struct sql_db *from, struct sql_db *to, const char *table);

static void spell_insert(char sql[STATEMENT_SIZE], const char *table, int columns)
{
    int length = snprintf(sql, STATEMENT_SIZE, "INSERT INTO %.64s VALUES ($1", table);

    for (int i = 2; i <= columns; i++)
        length += snprintf(sql + length, STATEMENT_SIZE - length, ", $%d", i);
    snprintf(sql + length, STATEMENT_SIZE - length, ")");
}

/* Both sides have the same version, and so the same columns in the same order. */
static int copy_row(struct sql_row *row, struct sql_db *to, const char *table)
{
    struct sql_value values[COLUMNS_MAX + 1] = {0};
    char reals[COLUMNS_MAX][32], sql[STATEMENT_SIZE];
    int count = sql_column_count(row);

    assert(count <= COLUMNS_MAX);
    for (int i = 0; i < count; i++) {
        bool is_real = sql_column_type(row, i) == SQL_TYPE_REAL;
        if (is_real)
            snprintf(reals[i], sizeof(reals[i]), "%.17g", sql_real(row, i));
        values[i] = SQL_ANY(is_real ? reals[i] : sql_optional_text(row, i));
    }
    spell_insert(sql, table, count);
    return sql_run_values(to, sql, values);
}

/* Returns 1 if there were any rows. */
static int copy_rows(struct sql_db *from, const char *select, struct sql_db *to, const char *table)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int has_copied = 0, r = sql_query(from, &row, select);

    while (r >= 0 && (r = sql_next(row)) > 0) {
        r = copy_row(row, to, table);
        has_copied = 1;
    }
    return r < 0 ? r : has_copied;
}

static int import_table(struct sql_db *from, struct sql_db *to, const char *table)
{
    char select[STATEMENT_SIZE];

    snprintf(select, sizeof(select), "SELECT * FROM %s", table);
    return copy_rows(from, select, to, table);
}

/* libpq holds a whole result in memory, so it comes in parts. */
static int export_table(struct sql_db *from, struct sql_db *to, const char *table)
{
    char declare[STATEMENT_SIZE];

    snprintf(declare, sizeof(declare), "DECLARE part CURSOR FOR SELECT * FROM %s", table);
    int r = sql_run(from, declare) ?: 1;
    while (r > 0)
        r = copy_rows(from, "FETCH 1000 FROM part", to, table);
    return r < 0 ? r : sql_run(from, "CLOSE part");
}

/* SQLite lists the tables in the order in which they were made, so each comes after those that it
 * refers to. */
static int copy_tables(struct sql_db *sqlite, struct sql_db *from, struct sql_db *to,
                       table_copier *copy)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(sqlite, &row,
                      "SELECT name FROM sqlite_master WHERE type = 'table'"
                      " AND name NOT LIKE 'sqlite%' ORDER BY rowid");

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = copy(from, to, sql_text(row, 0));
    return r;
}

static int explain(int result, struct error *error)
{
    return result < 0 ? error_set(error, result, "cannot copy the catalog: %s", strerror(-result))
                      : 0;
}

int catalog_export(const char *uri, const char *path, struct error *error)
{
    AUTO(sql_close) struct sql_db *from = NULL, *to = NULL;
    int r = postgres_open_reader(uri, &catalog_schema, &from, error)
                ?: catalog_open_tables(path, &to, error);

    if (r < 0)
        return r;
    r = sql_begin(from) ?: sql_begin(to);
    if (r == 0)
        r = sql_end(to, copy_tables(to, from, to, export_table));
    return explain(r ?: sql_run(to, "PRAGMA journal_mode = DELETE"), error);
}

/* Returns 1 if the target has the same history, down to the last request, as it does when an import
 * is repeated after a crash. */
static int holds_copy(struct sql_db *from, struct sql_db *to)
{
    static const char sql[] = "SELECT epoch || ' ' || generation || ' ' || restores || ' '"
                              " || CASE WHEN outdated THEN '!' ELSE '' END"
                              " || coalesce((SELECT max(position) FROM audit), '') FROM catalog";
    AUTO(sql_finish) struct sql_row *original = NULL, *found = NULL;
    int r = sql_get(to, &found, sql);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = sql_get(from, &original, sql);
    return r ?: strcmp(sql_text(original, 0), sql_text(found, 0)) == 0 ? 1 : -ENOTEMPTY;
}

int catalog_import(struct sql_db *from, const char *uri, struct error *error)
{
    AUTO(sql_close) struct sql_db *to = NULL;
    int r = catalog_open_tables(uri, &to, error);

    if (r < 0)
        return r;
    r = sql_begin(to);
    if (r == 0)
        r = sql_end(to, holds_copy(from, to) ?: copy_tables(from, from, to, import_table));
    if (r == -ENOTEMPTY)
        return error_set(error, r,
                         "the PostgreSQL database holds a catalog, which is left as it is; name an "
                         "empty one");
    /* Without statistics, its planner takes every table for small. */
    return explain(r < 0 ? r : sql_run(to, "ANALYZE"), error);
}

/* Leaving WAL mode fails while another process has the file open, and leaves no companion. */
static int take_over(const char *path, struct sql_db **db, struct error *error)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = access(path, F_OK) < 0 ? error_set(error, -errno, "cannot open %s: %m", path)
                                   : catalog_open_tables(path, db, error);

    if (r == 0 && (sql_run(*db, "PRAGMA locking_mode = EXCLUSIVE") < 0 ||
                   sqlite_probe(*db, &row, "PRAGMA journal_mode = DELETE", error) < 0))
        return error_set(error, -EBUSY, "%s is in use; stop its berth-api first", path);
    return r;
}

int catalog_move(const char *path, const char *uri, struct error *error)
{
    AUTO(sql_close) struct sql_db *from = NULL;
    const struct file_path moved = path_with_suffix(path, ".moved");
    int r = take_over(path, &from, error) ?: catalog_import(from, uri, error);

    if (r < 0)
        return r;
    r = rename(path, moved.text) < 0 ? -errno : sync_parent_directory(path);
    if (r < 0)
        return error_set(error, r, "cannot rename %s: %s", path, strerror(-r));
    sqlite_reserve_drop(path);
    log_info("moved the catalog to PostgreSQL, and kept the old one as %s", moved.text);
    return 0;
}
