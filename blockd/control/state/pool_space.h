/* What the space guards learn from the node's records. */
#pragma once

#include "blockd/control/node.h"
#include "blockd/store/guard/guard.h"

/* The SQL for the tenant of a row `v` of `volumes`. */
#define VOLUME_TENANT                                                                              \
    "(SELECT json_extract(message, '$.about.tenant_id') FROM changes WHERE id = v.id)"

/* Its context is the pool's slot. */
guarded_volume_lister pool_list_volumes;

/* Call it before the record of a volume or a snapshot is removed. The guard cannot look until
 * the lock is released. */
void pool_note_removal_locked(struct node *node, const char *id);

/* Creates or grows a volume. A thick one has to leave other tenants their part of the pool. */
int pool_create_volume(struct pool *pool, const char *tenant_id, const struct volume_shape *volume);
