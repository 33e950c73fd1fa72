/* Has another node serve volumes of a shared pool. No data moves.
 *
 * One transaction gives the old node tombstones that keep the data, and gives the new node the
 * volumes with a higher term. An old node that answers lets go of them first. Any other is fenced
 * in Ceph by the new node. Attachments keep their IDs and get new sessions, which is what an agent
 * looks out for. The audit trail and the node protocol call this a handover. */
#pragma once

#include "api/catalog/views/failover_groups.h"
#include "api/core/op.h"

/* For a volume that is detached. Its snapshots go along. */
int failover_volume(struct op *op, const struct volume *volume, const struct node_pool *to);

int failover_group(struct op *op, const struct failover_group *group, const char *to_id);
