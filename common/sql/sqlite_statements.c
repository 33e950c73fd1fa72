#include "common/sql/sqlite_statements.h"

#include <search.h>

#include "common/text.h"

enum {
    IDLE_MAX = 256
};

static int compare_with_text(const void *sql, const void *statement)
{
    return strcmp(sql, sqlite3_sql((sqlite3_stmt *)statement));
}

static int compare(const void *a, const void *b)
{
    return compare_with_text(sqlite3_sql((sqlite3_stmt *)a), b);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

int sqlite_statement_take(struct sqlite_statements *idle, sqlite3 *handle, const char *sql,
                          sqlite3_stmt **statement)
{
    void **found = tfind(sql, &idle->tree, compare_with_text);

    if (!found)
        return sqlite3_prepare_v2(handle, sql, -1, statement, NULL);
    *statement = *found;
    tdelete(sql, &idle->tree, compare_with_text);
    idle->count--;
    return SQLITE_OK;
}

/* Some pragmas take effect when they are prepared, and not when they run. */
void sqlite_statement_give_back(struct sqlite_statements *idle, sqlite3_stmt *statement)
{
    if (!statement)
        return;
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    if (idle->count == IDLE_MAX)
        sqlite_statements_clear(idle);
    void **kept = text_starts_with(sqlite3_sql(statement), "PRAGMA")
                      ? NULL
                      : tsearch(statement, &idle->tree, compare);
    if (kept && *kept == statement)
        idle->count++;
    else
        sqlite3_finalize(statement);
}

void sqlite_statements_clear(struct sqlite_statements *idle)
{
    tdestroy(idle->tree, finalize);
    *idle = (struct sqlite_statements){0};
}
