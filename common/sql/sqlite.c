#include "common/sql/sqlite.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/sql/sqlite_reserve.h"
#include "common/sql/sqlite_statements.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
    CHECKPOINT_PAGES = 1000, /* as SQLite has it */
    LOG_OVERRUN_PAGES = 500,
    READER_TIMEOUT_MS = 250,
};

struct connection {
    struct sql_db db;
    sqlite3 *handle;
    struct sqlite_statements idle;
    int overdue_pages; /* the length of the log at which a commit next waits for readers */

    pthread_mutex_t reserve_lock;
    bool has_reserve, was_full;
    struct sqlite_reserve reserve;
};

struct cursor {
    struct sql_row row;
    sqlite3_stmt *statement;
};

static struct connection *connection_of(struct sql_db *db)
{
    return CONTAINER_OF(db, struct connection, db);
}

sqlite3 *sqlite_handle(struct sql_db *db)
{
    return connection_of(db)->handle;
}

static sqlite3_stmt *statement_of(struct sql_row *row)
{
    return CONTAINER_OF(row, struct cursor, row)->statement;
}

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
static int report(struct sql_db *db, int code, const char *sql)
{
    log_error("database: %s, in: %.200s", sqlite3_errmsg(sqlite_handle(db)), sql);
    return errno_of(code);
}

static int bind_value(sqlite3_stmt *statement, int slot, const struct sql_value *value)
{
    if (value->is_null)
        return sqlite3_bind_null(statement, slot);
    if (value->type == SQL_TYPE_INT || value->type == SQL_TYPE_BOOL)
        return sqlite3_bind_int64(statement, slot, value->integer);
    if (value->type == SQL_TYPE_BLOB)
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

static int prepare(struct sql_db *db, const char *sql, struct sql_row **row)
{
    struct cursor *cursor = calloc(1, sizeof(*cursor));

    if (!cursor)
        return SQLITE_NOMEM;
    cursor->row.db = db;
    *row = &cursor->row;
    return sqlite_statement_take(&connection_of(db)->idle, sqlite_handle(db), sql,
                                 &cursor->statement);
}

static int query(struct sql_db *db, const char *sql, const struct sql_value *values,
                 struct sql_row **row)
{
    int code = prepare(db, sql, row);

    if (code == SQLITE_OK)
        code = bind_values(statement_of(*row), values);
    return code == SQLITE_OK ? 0 : report(db, code, sql);
}

static int next(struct sql_row *row)
{
    int code = sqlite3_step(statement_of(row));

    if (code == SQLITE_ROW || code == SQLITE_DONE)
        return code == SQLITE_ROW;
    return report(row->db, code, sqlite3_sql(statement_of(row)));
}

static void finish(struct sql_row *row)
{
    sqlite_statement_give_back(&connection_of(row->db)->idle, statement_of(row));
    free(row);
}

static int column_count(struct sql_row *row)
{
    return sqlite3_column_count(statement_of(row));
}

static const char *column_name(struct sql_row *row, int column)
{
    return sqlite3_column_name(statement_of(row), column);
}

static enum sql_type column_type(struct sql_row *row, int column)
{
    static const enum sql_type types[] = {
        [SQLITE_INTEGER] = SQL_TYPE_INT, [SQLITE_FLOAT] = SQL_TYPE_REAL,
        [SQLITE_TEXT] = SQL_TYPE_TEXT,   [SQLITE_BLOB] = SQL_TYPE_BLOB,
        [SQLITE_NULL] = SQL_TYPE_NULL,
    };

    return types[sqlite3_column_type(statement_of(row), column)];
}

static const char *text_at(struct sql_row *row, int column)
{
    return (const char *)sqlite3_column_text(statement_of(row), column);
}

static int64_t integer_at(struct sql_row *row, int column)
{
    return sqlite3_column_int64(statement_of(row), column);
}

static double real_at(struct sql_row *row, int column)
{
    return sqlite3_column_double(statement_of(row), column);
}

int sqlite_copy_blob(struct sql_row *row, int column, void *bytes, size_t count)
{
    if ((size_t)sqlite3_column_bytes(statement_of(row), column) != count)
        return -EBADMSG;
    memcpy(bytes, sqlite3_column_blob(statement_of(row), column), count);
    return 0;
}

static int changes(struct sql_db *db)
{
    return sqlite3_changes(sqlite_handle(db));
}

static int begin(struct sql_db *db)
{
    return sql_run(db,
                   sqlite3_db_readonly(sqlite_handle(db), "main") ? "BEGIN" : "BEGIN IMMEDIATE");
}

/* After some errors SQLite has rolled back already. */
static void roll_back(struct sql_db *db)
{
    if (!sqlite3_get_autocommit(sqlite_handle(db)))
        sql_run(db, "ROLLBACK");
}

static void close_connection(struct sql_db *db)
{
    sqlite_statements_clear(&connection_of(db)->idle);
    sqlite3_close(sqlite_handle(db));
    if (connection_of(db)->has_reserve)
        sqlite_reserve_done(&connection_of(db)->reserve);
    free(db);
}

static const struct sql_row_reader rows = {
    next, finish, column_count, column_name, column_type, text_at, integer_at, real_at,
};

static const struct sql_driver driver = {query, changes, begin, roll_back, close_connection, &rows};

int sqlite_open_as_is(const char *path, int flags, struct sql_db **db, struct error *error)
{
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection)
        return error_set(error, -ENOMEM, "out of memory");
    *connection =
        (struct connection){.db.driver = &driver, .reserve_lock = PTHREAD_MUTEX_INITIALIZER};
    if (sqlite3_open_v2(path, &connection->handle, flags, NULL) != SQLITE_OK) {
        error_format(error, "%s", sqlite3_errmsg(connection->handle));
        close_connection(&connection->db);
        return -EIO;
    }
    sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS);
    *db = &connection->db;
    return 0;
}

int sqlite_probe(struct sql_db *db, struct sql_row **row, const char *sql, struct error *error)
{
    sql_finish(row);
    if (prepare(db, sql, row) != SQLITE_OK || sqlite3_step(statement_of(*row)) != SQLITE_ROW)
        return error_set(error, -EIO, "%s", sqlite3_errmsg(sqlite_handle(db)));
    return 0;
}

static int run_script(struct sql_db *db, const char *script, struct error *error)
{
    int code = sqlite3_exec(sqlite_handle(db), script, NULL, NULL, NULL);

    return code == SQLITE_OK
               ? 0
               : error_set(error, errno_of(code), "%s", sqlite3_errmsg(sqlite_handle(db)));
}

static int read_version(struct sql_db *db, const struct sql_schema *schema, size_t *version,
                        struct error *error)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sqlite_probe(db, &row,
                         "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                         " FROM pragma_application_id, pragma_user_version",
                         error);

    if (r < 0)
        return r;
    *version = (uint32_t)sql_int(row, 1);
    bool is_empty = !sql_int(row, 0) && !*version && !sql_int(row, 2);
    return sql_check_version(schema, is_empty, sql_int(row, 0), *version, error);
}

static int migrate(struct sql_db *db, const struct sql_schema *schema, struct error *error)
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
static int set_up(struct sql_db *db, const struct sql_schema *schema, struct error *error)
{
    size_t version;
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

int sqlite_open(const char *path, const struct sql_schema *schema, struct sql_db **db,
                struct error *error)
{
    struct sql_db *opened = NULL;
    int r = create_privately(path, error);

    if (r == 0)
        r = sqlite_open_as_is(path, SQLITE_OPEN_READWRITE, &opened, error);
    if (r == 0)
        r = set_up(opened, schema, error);
    if (r < 0) {
        sql_close(&opened);
        return error_set(error, r, "cannot open %s as %s: %s", path, schema->description,
                         error->text);
    }
    *db = opened;
    return 0;
}

bool sqlite_is_full(struct sql_db *db)
{
    struct connection *connection = connection_of(db);

    LOCKED(&connection->reserve_lock);
    bool is_full = !sqlite_reserve_fill(&connection->reserve);

    if (is_full && !connection->was_full)
        log_error("the disk of %s is full; until it has room again, what is left is kept for "
                  "detaching, revoking and deleting",
                  connection->reserve.path);
    if (!is_full && connection->was_full)
        log_info("the disk of %s has room again", connection->reserve.path);
    connection->was_full = is_full;
    return is_full;
}

/* The log starts over only at a moment when no reader uses it, and readers that overlap would let
 * it grow without end. So a log that is too long makes the writer wait for them. A backup reads for
 * longer than that wait, which is therefore repeated only when the log has grown again. */
static void restart_log_if_overdue(struct connection *connection, const char *name, int pages)
{
    if (pages < MAX(connection->overdue_pages, CHECKPOINT_PAGES + LOG_OVERRUN_PAGES))
        return;
    sqlite3_busy_timeout(connection->handle, READER_TIMEOUT_MS);
    int code =
        sqlite3_wal_checkpoint_v2(connection->handle, name, SQLITE_CHECKPOINT_RESTART, NULL, NULL);
    sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS);
    connection->overdue_pages = code == SQLITE_OK ? 0 : pages + LOG_OVERRUN_PAGES;
}

/* Replaces SQLite's own checkpoints. Each checkpoint frees the space beyond the database's end, so
 * the reserve has to be filled again. */
static int after_commit(void *db, sqlite3 *handle, const char *name, int logged_pages)
{
    if (logged_pages < CHECKPOINT_PAGES) {
        connection_of(db)->overdue_pages = 0;
        return SQLITE_OK;
    }
    sqlite3_wal_checkpoint(handle, name);
    restart_log_if_overdue(connection_of(db), name, logged_pages);
    sqlite_is_full(db);
    return SQLITE_OK;
}

int sqlite_open_with_reserve(const char *path, const struct sql_schema *schema, struct sql_db **db,
                             struct error *error)
{
    struct sqlite_reserve reserve;

    sqlite_reserve_init(&reserve, path);
    int r = sqlite_open(path, schema, db, error);
    if (r < 0)
        return r;
    connection_of(*db)->reserve = reserve;
    connection_of(*db)->has_reserve = true;
    sqlite3_wal_hook(sqlite_handle(*db), after_commit, *db);
    sqlite_is_full(*db);
    return 0;
}
