/* Choosing the node that takes over a tenant's volumes of a shared pool. The best has a listener
 * for every attachment, has room for the reservations, is in the same zone, listens for all else
 * that the old node does, and has the most headroom, in that order. */
#pragma once

#include "api/http/request.h"

/* SQL. A node must have let go of all that has left it before anything comes back. */
#define NODE_IS_TIDY(node_id)                                                                      \
    "NOT EXISTS (SELECT 1 FROM changes WHERE node_id = " node_id " AND leftover > 0)"

/* How good the new node has to be. */
enum heir_standard {
    HEIR_FLAWLESS, /* the volumes work where they are, so they must not be worse off */
    /* It serves some attachments, and the old node none. A move breaks every client that has no
     * agent, so no gain makes up for one that works. */
    HEIR_ONLY_HELPS,
    HEIR_ANY, /* the volumes are offline */
};

struct heir {
    char node_id[ID_SIZE];
    struct error flaw; /* why it is not flawless, or an empty text */
};

/* In the transaction, for the request's tenant. Returns 1 if the best node meets the standard, and
 * 0 if it does not or there is none. */
int heir_choose(struct request *request, const char *from_id, const char *pool,
                enum heir_standard standard, struct heir *heir);
