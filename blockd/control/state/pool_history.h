/* What the node remembers of a pool from earlier runs: where it was mounted, and which cache may
 * hold writes that no client has flushed. */
#pragma once

#include "blockd/control/node.h"

/* Whether the pool's directory has been on a filesystem that is not mounted now. */
bool pool_history_lacks_mount(struct pool_slot *slot);

/* Before a pool serves. Fails the volumes whose unflushed writes may have been lost. */
int pool_history_note_opening(struct pool_slot *slot, const struct pool *pool);

/* Once all volumes have been synced for the last time. */
void pool_history_note_stop(struct node *node);
