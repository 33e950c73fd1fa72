/* What a node says of itself, once it has been checked. */
#pragma once

#include <jansson.h>

#include "api/catalog/freshness.h"

enum {
    NODE_TEXT_MAX_BYTES = 200,
    NODE_POOLS_MAX = 16,
};

struct node_status {
    json_t *report; /* owns the strings */
    const char *id, *version;
    const char *pin; /* may be NULL */
    int protocol;    /* the newest version that both speak. With 0, only the above is known. */
    struct node_history history;
    json_t *ailing_volumes;
    json_t *rdma, *nvme, *nbd, *pools; /* arrays, whose documented fields have been checked */
};

/* -EPROTO leaves it zeroed. */
int node_status_read(json_t *report, struct node_status *status);

/* Zeroes it. */
void node_status_done(struct node_status *status);

/* Whether text from the node is one word of printable ASCII, as map_device needs. */
bool node_text_is_word(const char *text);
