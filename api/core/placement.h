/* Choosing the node for a volume. Of the pools with the name and the zone that are asked for, those
 * with the most headroom are tried first. An index keeps them in that order, so the choice costs
 * the same with any number of nodes. All of this runs inside a transaction. */
#pragma once

#include "api/core/pool_space.h"

// clang-format off
/* SQL for a node: whether it has a kind of NBD listener. Other machines can use a public one. */
#define NBD_HAS_TCP(node) node ".nbd LIKE '%\"host\":%'"
#define NBD_HAS_PLAIN(node) node ".nbd LIKE '%\"tls\":\"optional\"%'"
#define NBD_HAS_PUBLIC(node)                                                                       \
    "replace(replace(" node ".nbd, '\"host\":\"127.', ''), '\"host\":\"::1\"', '')"                \
    " LIKE '%\"host\":%'"

/* The rest is SQL for a node `n` that is to stand in for a node `o`, which may be the same. Nodes
 * count as being on one machine if the API reaches them at the same IP address. */
#define NODE_IP(node) "coalesce(rtrim(" node ".address, '0123456789'), '127.0.0.1:')"
#define NODES_SHARE_MACHINE NODE_IP("n") " = " NODE_IP("o")

#define NODE_HAS_LESSER_NBD                                                                        \
    "(n.nbd = '[]' OR (" NBD_HAS_TCP("o") " AND NOT " NBD_HAS_TCP("n") ")"                         \
    " OR (" NBD_HAS_PUBLIC("o") " AND NOT " NBD_HAS_PUBLIC("n") "))"

/* Whether the clients that `o` has with a protocol cannot reach `n`. */
#define NODE_LACKS_LISTENER(protocol)                                                              \
    "CASE " protocol " WHEN 'rnbd' THEN n.rdma NOT LIKE '%\"up\":true%'"                           \
    " WHEN 'nvme-rdma' THEN n.nvme NOT LIKE '%\"up\":true%'"                                       \
    " WHEN 'nbd' THEN " NODE_HAS_LESSER_NBD                                                        \
    " OR NOT (" NODES_SHARE_MACHINE " OR " NBD_HAS_PUBLIC("n") ") END"

/* Whether the kernel's nbd driver can use `o` but not `n`. It has no TLS, which every public
 * listener requires. */
#define NODE_LACKS_PLAIN_NBD                                                                       \
    "(" NBD_HAS_PLAIN("o") " AND NOT (" NODES_SHARE_MACHINE " AND " NBD_HAS_PLAIN("n") "))"

/* Whether `n` lacks any kind of listener that `o` has. */
#define NODE_LACKS_ANY_LISTENER                                                                    \
    "((o.rdma <> '[]' AND " NODE_LACKS_LISTENER("'rnbd'") ")"                                      \
    " OR (o.nvme <> '[]' AND " NODE_LACKS_LISTENER("'nvme-rdma'") ")"                              \
    " OR (o.nbd <> '[]' AND " NODE_HAS_LESSER_NBD "))"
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
