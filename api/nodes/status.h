/* What a node says of itself, once it has been checked. */
#pragma once

#include "api/catalog/freshness.h"
#include "model/pool.h"

enum {
    NODE_POOLS_MAX = 16
};

struct node_status {
    json_t *report; /* owns the texts and the JSON that point into it */
    const char *id, *version;
    const char *pin; /* may be NULL */
    int protocol;    /* the newest version that both speak. With 0, only the above is known. */

    struct node_history history;
    bool is_database_full;
    json_t *unhealthy_volumes;            /* their health by ID; may be NULL */
    char *listeners[LISTENER_KIND_COUNT]; /* as in struct storage_node */
    struct node_pool *pools;
    size_t pool_count;
};

/* -EPROTO leaves it zeroed. */
int node_status_read(json_t *report, struct node_status *status);

/* Zeroes it. */
void node_status_done(struct node_status *status);

/* Whether text from the node is one word of printable ASCII, as map_device needs. */
bool node_text_is_word(const char *text);
