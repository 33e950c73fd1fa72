/* What the node remembers of a pool from earlier runs: where it was mounted, its UUID, and which
 * cache may hold writes that no client has flushed. */
#pragma once

#include "blockd/control/node.h"

/* Whether the pool's directory used to be on a filesystem that is not mounted now. */
bool pool_history_lacks_mount(struct pool_slot *slot);

/* Whether the pool's UUID shows that it is not the one that the node last opened by this name. */
bool pool_history_is_replaced(struct pool_slot *slot, const struct pool *pool);

/* Call this before a pool serves IO. It fails the volumes whose unflushed writes may have been
 * lost. */
int pool_history_note_opening(struct pool_slot *slot, const struct pool *pool);

/* Call this when a pool's disk fails while the pool is being opened. */
void pool_history_note_lost_cache(struct pool_slot *slot);

/* Call this after the final sync of all volumes. It records that no cache holds unflushed
 * writes. */
void pool_history_note_stop(struct node *node);
