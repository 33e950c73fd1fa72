/* Having another node serve volumes of a shared pool. No data moves.
 *
 * One transaction gives the old node tombstones that keep the data, and the new one the volumes
 * with a higher term. An old node that answers gives them up first; any other is fenced in Ceph by
 * the new one. Attachments keep their IDs and get new sessions, which is what an agent looks out
 * for. A tenant's volumes of one pool go together, since they share sessions. */
#pragma once

#include "api/core/placement.h"
#include "api/rest/pools.h"
#include "api/rest/volumes.h"

/* SQL for a node `n`. */
#define HANDOVER_IS_DUE                                                                            \
    "(n.state = 'draining' OR (NOT n.reachable AND n.trouble IS NULL AND n.address IS NOT NULL))"

// clang-format off
/* SQL for a session `s` on the node `n` with the pool `p`: its host cannot reach it there. */
#define HANDOVER_IS_UNSERVED                                                                       \
    "s.shared_pool = p.name AND (SELECT " NODE_LACKS_LISTENER("s.protocol")                        \
    " FROM nodes o WHERE o.id = n.id)"

/* SQL for a shared pool `p` of a node `n`, which answers and yet cannot serve all that it has. */
#define HANDOVER_IS_STRANDED                                                                       \
    "n.reachable AND (" POOL_IS_DOWN " OR EXISTS (SELECT 1 FROM sessions s"                        \
    " WHERE s.node_id = n.id AND " HANDOVER_IS_UNSERVED "))"
// clang-format on

/* In the transaction: one that is detached, with its snapshots. */
int handover_volume(struct request *request, const struct stored *volume, const char *to_id);

/* A job for a crew: all that a node has in shared pools, if it is dead or being drained. */
void handover_node(void *api, const char *node_id);

/* Likewise, for what is stranded on a node that has lost the pool or a listener. */
void handover_strays(void *api, const char *node_id);
