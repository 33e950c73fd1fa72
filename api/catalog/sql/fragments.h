/* Pieces of SQL that the statements of several tables share. */
#pragma once

// clang-format off
/* For a row of `pools` whose data cannot be read. */
#define POOL_IS_DOWN "health IN ('missing', 'failed')"

/* For a node `n`. */
#define NODE_TAKES_VOLUMES "n.reachable AND n.state = 'active'"

/* Whether a node has let go of everything that has left it. Until then, nothing may come back. */
#define NODE_IS_TIDY(node_id)                                                                      \
    "NOT EXISTS (SELECT 1 FROM changes WHERE node_id = " node_id " AND leftover > 0)"

/* For a volume `v`. The first is spelt as in the index of such volumes. */
#define VOLUME_HAS_QOS "(v.qos <> '{}' OR v.policy_id IS NOT NULL)"
#define VOLUME_BYTES_BEFORE_GROWTH "(SELECT size_bytes FROM growths WHERE id = v.id)"
#define VOLUME_REPORTED_HEALTH                                                                     \
    "(SELECT health FROM volume_health WHERE id = v.id AND node_id = v.node_id)"
#define VOLUME_HEALTH                                                                              \
    "CASE WHEN v.state = 'lost' THEN 'lost'"                                                       \
    " WHEN NOT (SELECT reachable FROM nodes WHERE id = v.node_id) THEN 'unknown'"                  \
    " ELSE coalesce(" VOLUME_REPORTED_HEALTH ","                                                   \
    "  (SELECT CASE WHEN " POOL_IS_DOWN " THEN 'pool_' || health"                                  \
    "   WHEN is_full AND NOT v.thick AND v.kind = 'volume' THEN 'pool_full' ELSE 'ok' END"         \
    "   FROM pools WHERE node_id = v.node_id AND name = v.pool), 'pool_missing') END"

/* The derived fields of QOS_SETTINGS_FIELDS(), for a table with that alias. */
#define POLICY_FIELDS(alias)                                                                       \
    {"qos_policy", "(SELECT name FROM qos_policies WHERE id = " alias ".policy_id)"},              \
    {"policy_qos", "(SELECT qos FROM qos_policies WHERE id = " alias ".policy_id)"}

/* Whether a node has a kind of NBD listener. Other machines can use a public one. */
#define NBD_HAS_TCP(node) node ".nbd LIKE '%\"host\":%'"
#define NBD_HAS_PLAIN(node) node ".nbd LIKE '%\"tls\":\"optional\"%'"
#define NBD_HAS_PUBLIC(node)                                                                       \
    "replace(replace(" node ".nbd, '\"host\":\"127.', ''), '\"host\":\"::1\"', '')"                \
    " LIKE '%\"host\":%'"

/* Whether a node has a listener for NVMe over TCP that is up, and whose `tls` is LIKE that. */
#define TCP_HAS_PATH(listeners, tls)                                                               \
    listeners " LIKE '%\"up\":true,\"tls\":\"" tls "\",\"address\":%'"
#define TCP_ANY_TLS "________"

/* A node's listeners for NVMe over TCP, in which those on loopback have lost their address. */
#define TCP_PUBLIC(node)                                                                           \
    "replace(replace(" node ".nvme_tcp, '\"address\":\"127.', ''), '\"address\":\"::1\"', '')"

/* The rest is for a node `n` that is to stand in for a node `o`, which may be the same. Nodes count
 * as being on one machine if the API reaches them at the same IP address. */
#define NODE_IP(node) "coalesce(rtrim(" node ".address, '0123456789'), '127.0.0.1:')"
#define NODES_SHARE_MACHINE NODE_IP("n") " = " NODE_IP("o")
#define NODE_HAS_LESSER_NBD                                                                        \
    "(n.nbd = '[]' OR (" NBD_HAS_TCP("o") " AND NOT " NBD_HAS_TCP("n") ")"                         \
    " OR (" NBD_HAS_PUBLIC("o") " AND NOT " NBD_HAS_PUBLIC("n") "))"

/* The listeners for NVMe over TCP of `n` that all hosts of `o` can reach. */
#define TCP_IN_REACH                                                                               \
    "CASE WHEN " NODES_SHARE_MACHINE " AND " TCP_PUBLIC("o") " NOT LIKE '%\"address\":%'"          \
    " THEN n.nvme_tcp ELSE " TCP_PUBLIC("n") " END"

/* Whether the clients that `o` has with a protocol cannot reach `n`. */
#define NODE_LACKS_LISTENER(protocol)                                                              \
    "CASE " protocol " WHEN 'rnbd' THEN n.rdma NOT LIKE '%\"up\":true%'"                           \
    " WHEN 'nvme-rdma' THEN n.nvme NOT LIKE '%\"up\":true%'"                                       \
    " WHEN 'nvme-tcp' THEN NOT (" TCP_HAS_PATH(TCP_IN_REACH, TCP_ANY_TLS) ")"                      \
    " WHEN 'nbd' THEN " NODE_HAS_LESSER_NBD                                                        \
    " OR NOT (" NODES_SHARE_MACHINE " OR " NBD_HAS_PUBLIC("n") ") END"

/* Whether the kernel's nbd driver can use `o` but not `n`. That driver has no TLS, which every
 * public listener requires. */
#define NODE_LACKS_PLAIN_NBD                                                                       \
    "(" NBD_HAS_PLAIN("o") " AND NOT (" NODES_SHARE_MACHINE " AND " NBD_HAS_PLAIN("n") "))"

/* Whether a host without TLS for NVMe can use `o` but not `n`. */
#define NODE_LACKS_PLAIN_TCP                                                                       \
    "(o.nvme_tcp LIKE '%\"tls\":\"optional\"%'"                                                    \
    " AND NOT (" TCP_HAS_PATH(TCP_IN_REACH, "optional") "))"

/* Whether `n` lacks any kind of listener that `o` has. */
#define NODE_LACKS_ANY_LISTENER                                                                    \
    "((o.rdma <> '[]' AND " NODE_LACKS_LISTENER("'rnbd'") ")"                                      \
    " OR (o.nvme <> '[]' AND " NODE_LACKS_LISTENER("'nvme-rdma'") ")"                              \
    " OR (o.nvme_tcp <> '[]' AND " NODE_LACKS_LISTENER("'nvme-tcp'") ")"                           \
    " OR (o.nbd <> '[]' AND " NODE_HAS_LESSER_NBD "))"
// clang-format on
