/* The API's volumes and lists as CSI describes them. */
#pragma once

#include "host/csi/call.h"

enum {
    LISTING_PAGE_MAX = 500
};

/* A create answers without the status. */
int listing_reply_volume(struct call *call, const json_t *volume, bool has_status);

struct page_request {
    const char *collection;
    const char *volume_id; /* a filter, or NULL */
    int32_t max_entries;
    const char *token;
};

/* Gives a page of the API's, which is empty only at the end. */
int listing_fetch_page(struct call *call, const struct page_request *request, json_t **page);
