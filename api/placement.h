/* Choosing the node for a volume. Of the pools with the name and the zone that are asked for, those
 * with the most headroom are tried first. An index keeps them in that order, so the choice costs
 * the same with any number of nodes. All of this runs inside a transaction. */
#pragma once

#include "api/capacity.h"

// clang-format off
/* SQL for a node `n` that is to stand in for a node `o`, which may be the same: whether hosts cannot
 * reach it with a protocol. A Unix socket is no substitute for a TCP port. */
#define NODE_LACKS_LISTENER(protocol)                                                              \
    "CASE " protocol " WHEN 'rnbd' THEN n.rdma NOT LIKE '%\"up\":true%'"                           \
    " WHEN 'nvme-rdma' THEN n.nvme NOT LIKE '%\"up\":true%'"                                       \
    " WHEN 'nbd' THEN n.nbd = '[]' OR (o.nbd LIKE '%\"host\":%' AND n.nbd NOT LIKE '%\"host\":%') END"

/* Likewise, for any protocol that `o` listens for. */
#define NODE_LACKS_ANY_LISTENER                                                                    \
    "((o.rdma <> '[]' AND " NODE_LACKS_LISTENER("'rnbd'") ")"                                      \
    " OR (o.nvme <> '[]' AND " NODE_LACKS_LISTENER("'nvme-rdma'") ")"                              \
    " OR (o.nbd <> '[]' AND " NODE_LACKS_LISTENER("'nbd'") "))"
// clang-format on

/* Each may be NULL. */
struct wish {
    const char *pool, *zone, *node_id;
    const char *leaves_node_id; /* which is no candidate; nodes with its listeners come first */
};

/* Reads the fields `pool`, `zone` and, from an operator, `node`. */
int placement_read(struct request *request, struct json_fields *fields, struct wish *wish,
                   char node_id[ID_SIZE]);

/* Calls `settle` for one candidate after another, until it succeeds. What a refused attempt has
 * changed is taken back. If all fail, the refusal is that of the first. */
int placement_try(struct request *request, struct wish wish,
                  int (*settle)(struct request *request, const struct pool_room *room,
                                void *context),
                  void *context);

/* After a change to the pool's free space, charges or reservations. Headroom is what is free, less
 * what has been promised to volumes, less the part of the pool that QoS has reserved. */
int placement_rank(struct sql_db *db, const char *node_id, const char *pool);
