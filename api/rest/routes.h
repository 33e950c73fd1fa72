/* What the API serves, and who may use it. */
#pragma once

#include "api/http/request.h"

enum route_trait {
    BODY = 1 << 0,            /* the handler reads fields; all others refuse any */
    PAGED = 1 << 1,           /* takes page_size and page_token */
    GONE_OK = 1 << 2,         /* the object at the end of the path may be missing */
    NODE_SEEN = 1 << 3,       /* outside a cluster, the node's status is fetched first */
    PARENTS_GONE_OK = 1 << 4, /* the path ends in an ID, whose parents may have gone with it */
    TAGGED = 1 << 5,          /* the reply has an ETag; a PATCH or a DELETE takes If-Match */
    WHILE_SUSPENDED = 1 << 6, /* a change that a suspended tenant may still make */
    WHILE_OUTDATED = 1 << 7,  /* a change that an outdated catalog still takes */
    VOUCHED = 1 << 8,         /* a read that, like a change, lets the node have its say first */
    WHILE_FULL = 1 << 9,      /* like a DELETE, it may use the reserve of a full catalog */
};

struct route {
    const char *method, *pattern;
    unsigned roles; /* with none, it needs no token, and runs outside a transaction */
    unsigned traits;
    int (*handle)(struct request *request);
    const char *parameters; /* of the query, each between spaces; or NULL */
};

extern const struct route routes[];
extern const size_t route_count;
