/* The steps of a move after its start.
 *
 * The target makes an empty volume under the move's ID, and the leader copies the data over, noting
 * how far it is. When the move `is_copied`, the volume belongs to the target, whose next message
 * has it take the copy for the volume. The old data gets its tombstone only once the target has
 * confirmed that. All of this runs inside a transaction. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/volume.h"

/* Notes that the data is copied up to `end`. Returns 1 once all of it is. */
int move_advance(struct sql_db *db, const struct move *move, uint64_t end);

/* Both do nothing for a volume without a move. Whichever copy is not the volume gets a tombstone.
 * `failure` becomes the volume's `last_failure`, unless it is NULL. */
int move_end(struct sql_db *db, const char *volume_id, const char *failure);
int move_end_if_copied(struct sql_db *db, const char *volume_id);

/* For a pool, or with NULL a node, that is gone for good. A volume that was on its way there stays
 * where it was. */
int moves_end_for_loss(struct sql_db *db, const char *node_id, const char *pool);

/* With that node's inventory at hand. Moves between other nodes go on. */
int moves_end_for_adoption(struct sql_db *db, const struct adoption *adoption);
