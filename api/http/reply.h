/* Replies made from the catalog's rows. */
#pragma once

#include "api/http/request.h"

enum {
    PAGE_KEY_SIZE = 256
};

/* Returns a new object, or NULL without memory. */
typedef json_t *row_renderer(struct sql_row *row);

/* RFC 3339, in UTC. */
json_t *render_time(int64_t unix_seconds);

/* Both give JSON's null for SQL's. */
json_t *render_optional_count(struct sql_row *row, int column);
json_t *render_optional_time(struct sql_row *row, int column);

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

/* A list of which only some rows count. Its pages can be short, or even empty, since each looks at
 * a bounded number of rows. */
struct listing {
    row_renderer *render;
    bool (*keeps)(const struct request *request, struct sql_row *row); /* NULL for all */
    const char *sql, *scope;                                           /* as for reply_page() */
    const char *after;  /* where the first page starts, or NULL */
    const char *before; /* $4 */
};

int reply_listing(struct request *request, const struct listing *listing);

/* For `keeps`: whether the query lacks the parameter, or has this value for it. */
bool query_allows(const struct request *request, const char *name, const char *value);

/* For a list that does not come from the catalog. */
struct page {
    uint64_t size;
    char key[PAGE_KEY_SIZE]; /* of the last item so far */
};

int page_read(struct request *request, struct page *page);
int reply_items(struct request *request, json_t *items, const char *next_key);
