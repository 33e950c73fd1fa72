/* Moving a detached volume, or a snapshot, into another pool or onto another node.
 *
 * The target makes an empty volume under the move's ID, and the leader carries the data over,
 * noting how far it is. Then the move `is_copied`: the volume belongs to the target, whose next
 * message has it take the copy for the volume. Only once it has confirmed that does the old data
 * get a tombstone.
 */
#pragma once

#include "api/core/placement.h"

/* The `last_failure` of a volume whose move a node has refused. */
#define MOVE_FAILED "move_failed"

/* These run inside a transaction. */

/* For the request's tenant. Within a shared pool, it is a handover instead. */
int moves_begin(struct request *request, const char *volume_id, struct wish wish);

/* Both do nothing without a move. Whichever copy is not the volume gets a tombstone. */
int moves_end(struct sql_db *db, const char *volume_id);
int moves_end_if_copied(struct sql_db *db, const char *volume_id);

/* For a pool, or with NULL a node, that is gone for good. What has not arrived there stays where it
 * was. */
int moves_end_for_loss(struct sql_db *db, const char *node_id, const char *pool);

/* With that node's inventory at hand. Those between other nodes go on. */
int moves_end_for_adoption(struct sql_db *db, const char *node_id);

int moves_create(struct request *request);
int moves_cancel(struct request *request);

/* mover.c. A job for a crew, which returns when the move is copied or cannot go on. */
void mover_run(void *api, const char *move_id);
