/* Replies made from records. */
#pragma once

#include "api/catalog/sql/table.h"
#include "api/http/request.h"

int reply_done(struct request *request);

/* 201 if an operation has returned 1 for something new, and otherwise 200. */
static inline unsigned created_status(int result)
{
    return result > 0 ? 201 : 200;
}

int reply_record(struct request *request, unsigned status, const struct record_type *type,
                 enum field_trait view, const void *record);

/* How to answer with one page of a list. A page of large records ends early. */
struct listing {
    const struct paged_list *list;
    const char *scope, *bound; /* as in struct page_query */
    enum field_trait view;     /* 0 for SHOWN */
    const char *after;         /* the key before the first page, or NULL */

    /* NULL for all records. With a filter, a page can be short or even empty, since it looks at a
     * bounded number of records. */
    bool (*keeps)(const struct request *request, const void *record);

    /* NULL for the view as it is. */
    json_t *(*render)(const struct listing *listing, void *record);
    const void *context;
};

int reply_listing(struct request *request, const struct listing *listing);

/* For a list with nothing but a scope. */
int reply_page(struct request *request, const struct paged_list *list, const char *scope);

/* The array of the page that has just been made. */
static inline json_t *reply_page_items(const struct request *request)
{
    return json_object_get(request->http->reply, "items");
}

/* For a list that does not come from the catalog. */
int page_read(struct request *request, struct page *page);
int reply_items(struct request *request, json_t *items, const char *next_key);
