#include "api/http/reply.h"

#include <string.h>
#include <time.h>

#include "common/hex.h"
#include "common/units.h"

enum {
    PAGE_SIZE_DEFAULT = 100,
    PAGE_SIZE_MAX = 1000,
    SCANNED_ROWS_MAX = 2000,
};

json_t *render_time(int64_t unix_seconds)
{
    time_t seconds = unix_seconds;
    struct tm parts;
    char text[32];

    if (!gmtime_r(&seconds, &parts) || !strftime(text, sizeof(text), "%FT%TZ", &parts))
        return NULL;
    return json_string(text);
}

json_t *render_optional_count(struct sql_row *row, int column)
{
    bool is_null = sql_column_type(row, column) == SQL_TYPE_NULL;

    return is_null ? json_null() : json_integer(sql_int(row, column));
}

json_t *render_optional_time(struct sql_row *row, int column)
{
    bool is_null = sql_column_type(row, column) == SQL_TYPE_NULL;

    return is_null ? json_null() : render_time(sql_int(row, column));
}

int reply_done(struct request *request)
{
    return http_reply(request->http, 204, NULL);
}

int reply_warning(struct request *request, const char *code, json_t *detail)
{
    json_t *reply = request->http->reply;

    if (!json_object_get(reply, "warnings"))
        json_object_set_new(reply, "warnings", json_array());
    return json_array_append_new(json_object_get(reply, "warnings"),
                                 json_pack("{ss so}", "code", code, "detail", detail)) < 0
               ? -ENOMEM
               : 0;
}

int reply_gone(struct request *request)
{
    struct node_visit *visit = &request->visit;
    int r =
        node_require_lineage(visit, visit->status.id ? visit->lineage : lineage_read(request->db));

    return r < 0 ? r : reply_done(request);
}

int reply_row(struct request *request, unsigned status, row_renderer *render, const char *sql,
              const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row, sql, SQL_TEXT(id));

    return r < 0 ? r : http_reply(request->http, status, render(row));
}

/* A page token is the last key in hex, so it outlives the deletion of that item. */
int page_read(struct request *request, struct page *page)
{
    const char *size = http_query(request->http, "page_size");
    const char *token = http_query(request->http, "page_token");
    size_t length = token ? strlen(token) / 2 : 0;

    *page = (struct page){.size = PAGE_SIZE_DEFAULT};
    if (size && parse_count(size, 1, PAGE_SIZE_MAX, &page->size) < 0)
        return refuse(request, 400, "invalid_request",
                      "The parameter 'page_size' must be an integer from 1 to %d.", PAGE_SIZE_MAX);
    if (token && (length >= PAGE_KEY_SIZE || hex_decode(page->key, length, token) < 0 ||
                  strlen(page->key) != length))
        return refuse(request, 400, "invalid_page_token",
                      "The parameter 'page_token' is not the 'next_page_token' of a list.");
    return 0;
}

int reply_items(struct request *request, json_t *items, const char *next_key)
{
    char token[2 * PAGE_KEY_SIZE];

    if (next_key)
        hex_encode(token, next_key, strlen(next_key));
    return http_reply(
        request->http, 200,
        json_pack("{sO ss?}", "items", items, "next_page_token", next_key ? token : NULL));
}

bool query_allows(const struct request *request, const char *name, const char *value)
{
    const char *wanted = http_query(request->http, name);

    return !wanted || strcmp(wanted, value) == 0;
}

int reply_listing(struct request *request, const struct listing *listing)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    json_auto_t *items = json_array();
    struct page page;
    int r = page_read(request, &page);
    uint64_t rows_left = listing->keeps ? SCANNED_ROWS_MAX : page.size;

    /* One row more than it will look at tells whether another page follows. */
    if (r == 0)
        r = sql_query(request->db, &row, listing->sql,
                      SQL_TEXT(*page.key ? page.key : listing->after ?: ""), SQL_INT(rows_left + 1),
                      SQL_TEXT(listing->scope), SQL_TEXT(listing->before));
    if (r < 0)
        return r;
    while ((r = sql_next(row)) > 0 && rows_left-- && json_array_size(items) < page.size) {
        if ((!listing->keeps || listing->keeps(request, row)) &&
            json_array_append_new(items, listing->render(row)) < 0)
            return -ENOMEM;
        sql_copy_text(row, sql_column_count(row) - 1, page.key, PAGE_KEY_SIZE);
    }
    return r < 0 ? r : reply_items(request, items, r ? page.key : NULL);
}

int reply_page(struct request *request, row_renderer *render, const char *sql, const char *scope)
{
    return reply_listing(request, &(struct listing){render, .sql = sql, .scope = scope});
}
