/* Translates the API's volumes and lists into CSI's messages. */
#pragma once

#include "host/csi/call.h"

enum {
    LISTING_PAGE_MAX = 500
};

/* `has_status` is false for CreateVolume, whose answer has no status. */
int listing_reply_volume(struct call *call, const json_t *volume, bool has_status);

struct page_request {
    const char *collection;
    const char *volume_id; /* a filter, or NULL */
    int32_t max_entries;
    const char *token;
};

/* Gives one page of the API's list. A page is empty only at the end of the list. */
int listing_fetch_page(struct call *call, const struct page_request *request, json_t **page);
