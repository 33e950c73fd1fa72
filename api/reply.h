/* Replies made from the catalog's rows. */
#pragma once

#include "api/request.h"

/* Returns a new object, or NULL without memory. */
typedef json_t *row_renderer(sqlite3_stmt *row);

/* RFC 3339, in UTC. */
json_t *render_time(int64_t unix_seconds);

/* NULL for SQL's NULL, which json_pack() leaves out with "s*". */
static inline const char *optional_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

int reply_done(struct request *request);

/* Adds it to the reply that has been made, and takes over `detail`. */
int reply_warning(struct request *request, const char *code, json_t *detail);

/* Answers 204 for a node's object that the catalog lacks, unless the catalog is in doubt. */
int reply_gone(struct request *request);

/* Answers with the row that `sql` selects by $1, an ID, or returns -ENOENT. */
int reply_row(struct request *request, unsigned status, row_renderer *render, const char *sql,
              const char *id);

/* Answers with the page that the query asks for. `sql` selects at most $2 rows whose key is above
 * $1, in the key's order and with the key as the last column. $3 is `scope`. */
int reply_page(struct request *request, row_renderer *render, const char *sql, const char *scope);
