/* How a route is described, and what all requests share. */
#pragma once

#include "common/text.h"

enum route_trait {
    BODY = 1 << 0,            /* the handler reads fields; all other routes refuse any */
    PAGED = 1 << 1,           /* takes page_size and page_token */
    TAGGED = 1 << 2,          /* the reply has an ETag; a PATCH or a DELETE takes If-Match */
    GONE_OK = 1 << 3,         /* the object at the end of the path may be missing */
    PARENTS_GONE_OK = 1 << 4, /* the path ends in an ID, and its parents may be missing too */

    /* On a single server, the node's status is fetched and recorded first. HEALTH_SEEN is for a
     * read that needs only health and listeners, and records the status only if those have changed.
     */
    NODE_SEEN = 1 << 5,
    HEALTH_SEEN = 1 << 6,

    VERIFIED = 1 << 7, /* a read that, like a change, waits for nodes to verify the catalog */
    WHILE_SUSPENDED = 1 << 8, /* a change that a suspended tenant may still make */
    WHILE_OUTDATED = 1 << 9,  /* a change that an outdated catalog still takes */
    WHILE_FULL = 1 << 10,     /* like a DELETE, it may use the reserve of a full catalog */
    ALL_EVENTS = 1 << 11,     /* it waits for the audit events that are written in the background */
    PROBE = 1 << 12, /* a load balancer's check, which takes no turn; its handler bounds its work */
};

#define ROLE(role) (1U << (role))

struct request;

struct route {
    const char *method, *pattern;
    unsigned roles; /* ROLE()s; with none, it needs no token, and starts outside a transaction */
    unsigned traits;
    int (*handle)(struct request *request);
    const char *parameters; /* of the query, each between spaces; or NULL */
};

static inline bool route_is_change(const struct route *route)
{
    return !text_equals(route->method, "GET");
}
