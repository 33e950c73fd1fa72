/* The prepared statements of one SQLite connection that are not in use. Compiling a statement costs
 * many times as much as running it. */
#pragma once

#include <sqlite3.h>
#include <stddef.h>

/* It starts zeroed. */
struct sqlite_statements {
    void *tree; /* of tsearch(), by their texts */
    size_t count;
};

/* Takes a statement out, or prepares it. Returns SQLite's code. */
int sqlite_statement_take(struct sqlite_statements *idle, sqlite3 *handle, const char *sql,
                          sqlite3_stmt **statement);

/* Takes over the statement, which may be NULL. */
void sqlite_statement_give_back(struct sqlite_statements *idle, sqlite3_stmt *statement);

/* Call it before the connection is closed. */
void sqlite_statements_clear(struct sqlite_statements *idle);
