#include "api/http/reply.h"

#include "common/hex.h"
#include "model/record_json.h"

enum {
    PAGE_SIZE_DEFAULT = 100,
    PAGE_SIZE_MAX = 1000,
    SCANNED_RECORDS_MAX = 2000,
    PAGE_BYTES = 1024 * 1024, /* after which a page ends */
    BYTES_BESIDE_TEXT = 24,   /* that a field takes, about */
};

int reply_done(struct request *request)
{
    return http_reply(request->http, 204, NULL);
}

int reply_record(struct request *request, unsigned status, const struct record_type *type,
                 enum field_trait view, const void *record)
{
    request->shown = type;
    return http_reply(request->http, status, record_show(type, view, record));
}

/* A page token is the last key in hex, so it outlives the deletion of that item. */
int page_read(struct request *request, struct page *page)
{
    const char *size = http_query(request->http, "page_size");
    const char *token = http_query(request->http, "page_token");
    size_t length = token ? strlen(token) / 2 : 0;

    *page = (struct page){.size = PAGE_SIZE_DEFAULT};
    if (size && parse_count(size, 1, PAGE_SIZE_MAX, &page->size) < 0)
        return refuse(&request->op, "invalid_request",
                      "The parameter 'page_size' must be an integer from 1 to %d.", PAGE_SIZE_MAX);
    if (token && (length >= sizeof(page->key) || hex_decode(page->key, length, token) < 0 ||
                  strlen(page->key) != length))
        return refuse(&request->op, "invalid_page_token",
                      "The parameter 'page_token' is not the 'next_page_token' of a list.");
    return 0;
}

int reply_items(struct request *request, json_t *items, const char *next_key)
{
    char token[2 * sizeof(struct page)];

    if (next_key)
        hex_encode(token, next_key, strlen(next_key));
    return http_reply(
        request->http, 200,
        json_pack("{sO ss?}", "items", items, "next_page_token", next_key ? token : NULL));
}

static json_t *render(const struct listing *listing, void *record)
{
    return listing->render
               ? listing->render(listing, record)
               : record_show(listing->list->table->type, listing->view ?: SHOWN, record);
}

static size_t estimate_bytes(const struct listing *listing, const void *record)
{
    size_t bytes = 0;

    for_each_field (field, listing->list->table->type) {
        if (field->traits & (listing->view ?: SHOWN))
            bytes += BYTES_BESIDE_TEXT +
                     (field_is_text(field) ? strlen(field_member(field, record)) : 0);
    }
    return bytes;
}

int reply_listing(struct request *request, const struct listing *listing)
{
    AUTO(free_text) char *record = malloc(listing->list->table->type->record_bytes);
    AUTO(records_done) struct records records = {0};
    json_auto_t *items = json_array();
    struct page page;
    size_t bytes = 0;
    int r = page_read(request, &page) ?: record ? 0 : -ENOMEM;
    uint64_t left = listing->keeps ? SCANNED_RECORDS_MAX : page.size;
    /* One record more than it will look at tells whether another page follows. */
    const struct page_query query = {text_if_any(page.key) ?: listing->after ?: "", left + 1,
                                     listing->scope, listing->bound};

    r = r ?: table_select_page(request->op.db, listing->list, &query, &records);
    if (r < 0)
        return r; // NOLINT(clang-analyzer-unix.Malloc): it does not know AUTO
    while ((r = records_next(&records, record)) > 0 && left-- &&
           json_array_size(items) < page.size && bytes < PAGE_BYTES) {
        bool is_kept = !listing->keeps || listing->keeps(request, record);

        if (is_kept && json_array_append_new(items, render(listing, record)) < 0)
            return -ENOMEM;
        bytes += is_kept ? estimate_bytes(listing, record) : 0;
        TEXT_SET(page.key, records_key(&records));
    }
    return r < 0 ? r : reply_items(request, items, r ? page.key : NULL);
}

int reply_page(struct request *request, const struct paged_list *list, const char *scope)
{
    return reply_listing(request, &(struct listing){list, .scope = scope});
}
