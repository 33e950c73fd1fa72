/* A durable SQL database with versioned migrations, over a driver: common/sql/sqlite.h or
 * common/sql/postgres.h. One thread uses a connection at a time.
 *
 * Statements name their parameters $1, $2 and so on, and take them as SQL_TEXT(), SQL_INT() and the
 * like after the text. A failure is logged here and returned as -EEXIST (a constraint), -ENOSPC,
 * -ENOMEM, -EBUSY, -EIO or, from a server that is out of reach, -ENOLINK. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct sql_schema {
    const char *description;       /* for messages: "a Berth catalog" */
    int32_t application_id;        /* tells this kind of database from all others */
    const char *const *migrations; /* script N leads from version N to N + 1; only ever append */
    size_t migration_count;
};

enum sql_type {
    SQL_TYPE_NULL, /* of a column; it also ends a list of values */
    SQL_TYPE_INT,
    SQL_TYPE_BOOL, /* a column gives these back as integers */
    SQL_TYPE_REAL, /* only of a column */
    SQL_TYPE_TEXT,
    SQL_TYPE_ANY,  /* a text that takes the type of the column it goes into */
    SQL_TYPE_BLOB, /* only for SQLite */
};

/* PostgreSQL needs the type of a NULL too. */
struct sql_value {
    enum sql_type type;
    bool is_null;
    int64_t integer;
    const void *bytes;
};

static inline struct sql_value sql_value_of_text(enum sql_type type, const char *text)
{
    return (struct sql_value){type, !text, 0, text};
}

/* Texts and blobs are copied. A NULL text is SQL's NULL. */
#define SQL_TEXT(text) sql_value_of_text(SQL_TYPE_TEXT, text)
#define SQL_ANY(text) sql_value_of_text(SQL_TYPE_ANY, text)
#define SQL_INT(number) SQL_INT_IF(true, number)
#define SQL_INT_IF(is_set, number)                                                                 \
    ((struct sql_value){SQL_TYPE_INT, !(is_set), (int64_t)(number), NULL})
#define SQL_BOOL(flag) ((struct sql_value){SQL_TYPE_BOOL, false, (flag) != 0, NULL})
#define SQL_BLOB(bytes, count) ((struct sql_value){SQL_TYPE_BLOB, false, (int64_t)(count), (bytes)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

/* Makes SQL's NULL of an empty text. */
#define SQL_TEXT_IF_ANY(text) SQL_TEXT(*(text) ? (text) : NULL)

/* A variable that takes a column's value. */
struct sql_target {
    enum sql_type type;
    void *place;
    size_t size;
};

/* For a bool, a 64-bit integer, a double or an array of char. Any other type does not compile. */
// clang-format off
#define INTO(variable)                                                                             \
    {_Generic(&(variable), bool *: SQL_TYPE_BOOL, int64_t *: SQL_TYPE_INT,                         \
              uint64_t *: SQL_TYPE_INT, double *: SQL_TYPE_REAL,                                   \
              char(*)[sizeof(variable)]: SQL_TYPE_TEXT), &(variable), sizeof(variable)}
#define INTO_TEXT(text, size) {SQL_TYPE_TEXT, (text), (size)}
// clang-format on
#define SQL_TARGETS(...) ((const struct sql_target[]){__VA_ARGS__, {0}})

/* A driver's own structures start with these two. */
struct sql_db {
    const struct sql_driver *driver;
    uint32_t session; /* tells a server's connection from all others; 0 for a file */
};

struct sql_row {
    struct sql_db *db;
};

struct sql_row_reader {
    int (*next)(struct sql_row *row);
    void (*finish)(struct sql_row *row);
    int (*column_count)(struct sql_row *row);
    const char *(*column_name)(struct sql_row *row, int column);
    enum sql_type (*column_type)(struct sql_row *row, int column);
    const char *(*text)(struct sql_row *row, int column);
    int64_t (*integer)(struct sql_row *row, int column);
    double (*real)(struct sql_row *row, int column);
};

struct sql_driver {
    int (*query)(struct sql_db *db, const char *sql, const struct sql_value *values,
                 struct sql_row **row);
    int (*changes)(struct sql_db *db);
    int (*begin)(struct sql_db *db);
    void (*roll_back)(struct sql_db *db);
    void (*close)(struct sql_db *db);
    const struct sql_row_reader *rows;
};

/* Runs each statement of a list that ends with NULL. All of them get the values. */
#define sql_run_each(db, list, ...) sql_run_each_values(db, list, SQL_VALUES(__VA_ARGS__))

/* Runs a statement and ignores its rows. */
#define sql_run(db, sql, ...) sql_run_values(db, sql, SQL_VALUES(__VA_ARGS__))

/* Prepares `*row`, which the caller declares as `AUTO(sql_finish) struct sql_row *row = NULL`. */
#define sql_query(db, row, sql, ...) sql_query_values(db, row, sql, SQL_VALUES(__VA_ARGS__))

/* As sql_query(), and moves to the first row, or returns -ENOENT. */
#define sql_get(db, row, sql, ...) sql_get_values(db, row, sql, SQL_VALUES(__VA_ARGS__))

/* Reads the first column of the first row into a uint64_t, or returns -ENOENT. */
#define sql_get_count(db, count, sql, ...)                                                         \
    sql_get_count_values(db, count, sql, SQL_VALUES(__VA_ARGS__))

/* Reads the first row into SQL_TARGETS(), one for each column, or returns -ENOENT. */
#define sql_select(db, targets, sql, ...)                                                          \
    sql_select_values(db, targets, sql, SQL_VALUES(__VA_ARGS__))

int sql_select_values(struct sql_db *db, const struct sql_target *targets, const char *sql,
                      const struct sql_value *values);
int sql_run_each_values(struct sql_db *db, const char *const *list, const struct sql_value *values);
int sql_run_values(struct sql_db *db, const char *sql, const struct sql_value *values);
int sql_query_values(struct sql_db *db, struct sql_row **row, const char *sql,
                     const struct sql_value *values);
int sql_get_values(struct sql_db *db, struct sql_row **row, const char *sql,
                   const struct sql_value *values);
int sql_get_count_values(struct sql_db *db, uint64_t *count, const char *sql,
                         const struct sql_value *values);

/* Returns 1 at the next row, 0 after the last, or a negative errno. */
int sql_next(struct sql_row *row);

/* Both are for AUTO(), and accept NULL. */
void sql_finish(struct sql_row **row);
void sql_close(struct sql_db **db);

/* Columns count from 0. A text lasts until the statement moves on. NULL reads as 0, and as "" but
 * for the first of these. */
const char *sql_optional_text(struct sql_row *row, int column);
const char *sql_text(struct sql_row *row, int column);
int64_t sql_int(struct sql_row *row, int column);
bool sql_bool(struct sql_row *row, int column);
double sql_real(struct sql_row *row, int column);

/* Reads all columns of the current row. Texts are cut to fit. */
void sql_read(struct sql_row *row, const struct sql_target *targets);

/* Copies a text column, cut to fit. */
void sql_copy_text(struct sql_row *row, int column, char *text, size_t size);

int sql_column_count(struct sql_row *row);
const char *sql_column_name(struct sql_row *row, int column);

/* Of the value in this row. Ask before reading it. */
enum sql_type sql_column_type(struct sql_row *row, int column);

/* How many rows the last statement has changed. */
int sql_changes(struct sql_db *db);

/* Starts a transaction. On a connection that can write, it keeps all other writers waiting. On a
 * read-only connection, it sees the state of one instant and keeps nobody waiting. */
int sql_begin(struct sql_db *db);

/* Commits if `result` is not negative, and otherwise rolls back. Returns `result`, or the commit's
 * error. Finish the transaction's statements first. */
int sql_end(struct sql_db *db, int result);

/* For drivers: refuses a database that is neither empty nor one of this schema's versions. */
int sql_check_version(const struct sql_schema *schema, bool is_empty, int32_t application_id,
                      size_t version, struct error *error);
