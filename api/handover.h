/* Having another node serve volumes of a shared pool. No data moves.
 *
 * One transaction gives the old node tombstones that keep the data, and the new one the volumes
 * with a higher term. An old node that answers gives them up first; any other is fenced in Ceph by
 * the new one. Attachments keep their IDs and get new sessions, which is what an agent looks out
 * for. A tenant's volumes of one pool go together, since they share sessions. */
#pragma once

#include "api/volumes.h"

/* SQL for a node `n`. */
#define HANDOVER_IS_DUE                                                                            \
    "(n.state = 'draining' OR (NOT n.reachable AND n.trouble IS NULL AND n.address IS NOT NULL))"

/* In the transaction: one that is detached, with its snapshots. */
int handover_volume(struct request *request, const struct stored *volume, const char *to_id);

/* A job for a crew: all that a node has in shared pools, if it is dead or being drained. */
void handover_node(void *api, const char *node_id);
