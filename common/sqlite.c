#include "common/sqlite.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "common/log.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
};

static int errno_of(int code)
{
    switch (code) {
    case SQLITE_CONSTRAINT:
        return -EEXIST;
    case SQLITE_FULL:
        return -ENOSPC;
    case SQLITE_NOMEM:
        return -ENOMEM;
    case SQLITE_BUSY:
        return -EBUSY;
    default:
        return -EIO;
    }
}

/* Logs the statement without its values, which may be secret. */
static int report(sqlite3 *db, int code, const char *sql)
{
    log_error("database: %s, in: %.200s", sqlite3_errmsg(db), sql);
    return errno_of(code);
}

static int bind_value(sqlite3_stmt *statement, int slot, const struct sql_value *value)
{
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, slot, value->integer);
    if (value->type == SQLITE_BLOB)
        return sqlite3_bind_blob64(statement, slot, value->bytes, value->integer, SQLITE_TRANSIENT);
    return sqlite3_bind_text(statement, slot, value->bytes, -1, SQLITE_TRANSIENT);
}

/* SQLite numbers $N by its first appearance, not by N. */
static int bind_values(sqlite3_stmt *statement, const struct sql_value *values)
{
    long count = 0;
    int code = SQLITE_OK;

    while (values[count].type)
        count++;
    for (int slot = sqlite3_bind_parameter_count(statement); slot && code == SQLITE_OK; slot--) {
        const char *name = sqlite3_bind_parameter_name(statement, slot);
        long number = name ? strtol(name + 1, NULL, 10) : slot;
        assert(number >= 1 && number <= count);
        code = bind_value(statement, slot, &values[number - 1]);
    }
    return code;
}

int sql_query_values(sqlite3 *db, sqlite3_stmt **row, const char *sql,
                     const struct sql_value *values)
{
    sql_finish(row);
    int code = sqlite3_prepare_v2(db, sql, -1, row, NULL);
    if (code == SQLITE_OK)
        code = bind_values(*row, values);
    return code == SQLITE_OK ? 0 : report(db, code, sql);
}

int sql_next(sqlite3_stmt *row)
{
    int code = sqlite3_step(row);

    if (code == SQLITE_ROW || code == SQLITE_DONE)
        return code == SQLITE_ROW;
    return report(sqlite3_db_handle(row), code, sqlite3_sql(row));
}

void sql_finish(sqlite3_stmt **row)
{
    sqlite3_finalize(*row);
    *row = NULL;
}

int sql_run_values(sqlite3 *db, const char *sql, const struct sql_value *values)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    if (r < 0)
        return r;
    do
        r = sql_next(row);
    while (r > 0);
    return r;
}

int sql_run_each_values(sqlite3 *db, const char *const *list, const struct sql_value *values)
{
    int r = 0;

    for (; r == 0 && *list; list++)
        r = sql_run_values(db, *list, values);
    return r;
}

void sql_close(sqlite3 **db)
{
    sqlite3_close(*db);
    *db = NULL;
}

int sql_get_values(sqlite3 *db, sqlite3_stmt **row, const char *sql, const struct sql_value *values)
{
    int r = sql_query_values(db, row, sql, values);

    if (r == 0)
        r = sql_next(*row);
    return r == 0 ? -ENOENT : MIN(r, 0);
}

int sql_get_count_values(sqlite3 *db, uint64_t *count, const char *sql,
                         const struct sql_value *values)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get_values(db, &row, sql, values);

    if (r == 0)
        *count = sqlite3_column_int64(row, 0);
    return r;
}

const char *sql_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? text : "";
}

void sql_copy_text(sqlite3_stmt *row, int column, char *text, size_t size)
{
    snprintf(text, size, "%s", sql_text(row, column));
}

int sql_begin(sqlite3 *db)
{
    return sql_run(db, "BEGIN IMMEDIATE");
}

int sql_end(sqlite3 *db, int result)
{
    int r = result < 0 ? result : sql_run(db, "COMMIT");

    if (r >= 0)
        return result;
    /* After some errors SQLite has rolled back already. */
    if (!sqlite3_get_autocommit(db))
        sql_run(db, "ROLLBACK");
    return r;
}

static int run_script(sqlite3 *db, const char *script, struct error *error)
{
    int code = sqlite3_exec(db, script, NULL, NULL, NULL);

    return code == SQLITE_OK ? 0 : error_set(error, errno_of(code), "%s", sqlite3_errmsg(db));
}

static int read_version(sqlite3 *db, const struct sql_schema *schema, size_t *version,
                        struct error *error)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;

    /* Not sql_get(), whose log line would be a second message about a file that is no database. */
    sqlite3_prepare_v2(db,
                       "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                       " FROM pragma_application_id, pragma_user_version",
                       -1, &row, NULL);
    if (!row || sqlite3_step(row) != SQLITE_ROW)
        return error_set(error, -EIO, "%s", sqlite3_errmsg(db));

    int32_t application_id = sqlite3_column_int(row, 0);
    *version = (uint32_t)sqlite3_column_int(row, 1);
    bool is_empty = application_id == 0 && *version == 0 && sqlite3_column_int(row, 2) == 0;
    if (!is_empty && application_id != schema->application_id)
        return error_set(error, -EINVAL, "it holds something else; name another file");
    if (*version > schema->migration_count)
        return error_set(error, -EPROTO,
                         "it has version %zu and this program knows up to %zu; run a newer Berth",
                         *version, schema->migration_count);
    return 0;
}

static int migrate(sqlite3 *db, const struct sql_schema *schema, struct error *error)
{
    char stamp[96];
    size_t version;
    int r = read_version(db, schema, &version, error);

    if (r < 0 || version == schema->migration_count)
        return r;
    while (r == 0 && version < schema->migration_count)
        r = run_script(db, schema->migrations[version++], error);
    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %" PRId32 "; PRAGMA user_version = %zu",
             schema->application_id, version);
    return r < 0 ? r : run_script(db, stamp, error);
}

/* On failure, closing the connection rolls back. */
static int set_up(sqlite3 *db, const struct sql_schema *schema, struct error *error)
{
    size_t version;

    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    /* Changing the journal mode writes to the file, so first make sure that it is ours. */
    int r = read_version(db, schema, &version, error);
    if (r == 0)
        r = run_script(db,
                       "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                       "PRAGMA foreign_keys = ON; BEGIN IMMEDIATE",
                       error);
    if (r == 0)
        r = migrate(db, schema, error);
    return r < 0 ? r : run_script(db, "COMMIT", error);
}

/* SQLite would create the file readable by all. Its journals copy the file's mode. */
static int create_privately(const char *path, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno == EEXIST ? 0 : error_set(error, -errno, "%m");
    close(fd);
    int r = sync_parent_directory(path);
    return r < 0 ? error_set(error, r, "its folder cannot be synced") : 0;
}

int sql_open(const char *path, const struct sql_schema *schema, sqlite3 **db, struct error *error)
{
    sqlite3 *opened = NULL;
    int r = create_privately(path, error);

    if (r == 0 && sqlite3_open_v2(path, &opened, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        r = error_set(error, -EIO, "%s", sqlite3_errmsg(opened));
    if (r == 0)
        r = set_up(opened, schema, error);
    if (r < 0) {
        sqlite3_close(opened);
        return error_set(error, r, "cannot open %s as %s: %s", path, schema->description,
                         error->text);
    }
    *db = opened;
    return 0;
}
