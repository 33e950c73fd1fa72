/* A durable SQLite database with versioned migrations. One thread uses a connection at a time.
 *
 * Statements name their parameters $1, $2 and so on, as PostgreSQL does, and take them as
 * SQL_TEXT(), SQL_INT() and SQL_BLOB() after the text. A failure is logged here and returned as
 * -EEXIST (a constraint), -ENOSPC, -ENOMEM, -EBUSY or -EIO. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct sql_schema {
    const char *description;       /* for messages: "a Berth catalog" */
    int32_t application_id;        /* tells this kind of file from all others */
    const char *const *migrations; /* script N leads from version N to N + 1; only ever append */
    size_t migration_count;
};

/* Opens or creates the file (mode 0600, WAL, synchronous=FULL, foreign keys) and brings it up to
 * date in one transaction. A foreign or newer file is refused and left as it is. Close the result
 * with sqlite3_close(). */
int sql_open(const char *path, const struct sql_schema *schema, sqlite3 **db, struct error *error);

struct sql_value {
    int type; /* SQLITE_TEXT and so on; 0 ends a list */
    int64_t integer;
    const void *bytes;
};

/* Texts and blobs are copied. A NULL text is SQL's NULL. */
#define SQL_TEXT(text) ((struct sql_value){SQLITE_TEXT, 0, (text)})
#define SQL_INT(number) ((struct sql_value){SQLITE_INTEGER, (int64_t)(number), NULL})
#define SQL_BLOB(bytes, count) ((struct sql_value){SQLITE_BLOB, (int64_t)(count), (bytes)})
#define SQL_NULL SQL_TEXT(NULL)
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

/* Makes SQL's NULL of an empty text. */
#define SQL_TEXT_IF_ANY(text) SQL_TEXT(*(text) ? (text) : NULL)

/* Runs each statement of a list that ends with NULL. All of them get the values. */
#define sql_run_each(db, list, ...) sql_run_each_values(db, list, SQL_VALUES(__VA_ARGS__))
int sql_run_each_values(sqlite3 *db, const char *const *list, const struct sql_value *values);

/* Runs a statement and ignores its rows. */
#define sql_run(db, sql, ...) sql_run_values(db, sql, SQL_VALUES(__VA_ARGS__))

/* Prepares `*row`, which the caller declares as `AUTO(sql_finish) sqlite3_stmt *row = NULL`. */
#define sql_query(db, row, sql, ...) sql_query_values(db, row, sql, SQL_VALUES(__VA_ARGS__))

/* As sql_query(), and moves to the first row, or returns -ENOENT. */
#define sql_get(db, row, sql, ...) sql_get_values(db, row, sql, SQL_VALUES(__VA_ARGS__))

/* Reads the first column of the first row into a uint64_t, or returns -ENOENT. */
#define sql_get_count(db, count, sql, ...)                                                         \
    sql_get_count_values(db, count, sql, SQL_VALUES(__VA_ARGS__))

int sql_run_values(sqlite3 *db, const char *sql, const struct sql_value *values);
int sql_query_values(sqlite3 *db, sqlite3_stmt **row, const char *sql,
                     const struct sql_value *values);
int sql_get_values(sqlite3 *db, sqlite3_stmt **row, const char *sql,
                   const struct sql_value *values);
int sql_get_count_values(sqlite3 *db, uint64_t *count, const char *sql,
                         const struct sql_value *values);

/* Returns 1 at the next row, 0 after the last, or a negative errno. */
int sql_next(sqlite3_stmt *row);

void sql_finish(sqlite3_stmt **row);

/* For AUTO(). Accepts NULL. */
void sql_close(sqlite3 **db);

/* Columns count from 0; read numbers with sqlite3_column_int64(). NULL reads as "". The text lasts
 * until the statement moves on. */
const char *sql_text(sqlite3_stmt *row, int column);

/* Copies a text column, cut to fit. */
void sql_copy_text(sqlite3_stmt *row, int column, char *text, size_t size);

/* Starts a transaction that will write. */
int sql_begin(sqlite3 *db);

/* Commits if `result` is not negative, and otherwise rolls back. Returns `result`, or the commit's
 * error. Finish the transaction's statements first. */
int sql_end(sqlite3 *db, int result);
