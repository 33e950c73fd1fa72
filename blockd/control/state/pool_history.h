/* What the node remembers of a pool from earlier runs: where it was mounted, and which cache may
 * hold writes that no client has flushed. */
#pragma once

#include "blockd/control/node.h"

/* Whether the pool's directory used to be on a filesystem that is not mounted now. */
bool pool_history_lacks_mount(struct pool_slot *slot);

/* Call this before a pool serves IO. It fails the volumes whose unflushed writes may have been
 * lost. */
int pool_history_note_opening(struct pool_slot *slot, const struct pool *pool);

/* Call this after the final sync of all volumes. It records that no cache holds unflushed
 * writes. */
void pool_history_note_stop(struct node *node);
