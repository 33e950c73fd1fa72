/* Giving up volumes and snapshots for lost, with their pool or their node. From then on they cost
 * nothing, and can only be detached and deleted. All of this runs inside a transaction. */
#pragma once

#include "common/sql/sql.h"

/* SQL for a row of `volumes`. */
#define LOSS_IS_POSSIBLE "state NOT IN ('lost', 'deleting')"
#define LOSS_IS_UNTOLD                                                                             \
    "state = 'lost' AND (name IS NULL OR coalesce(last_failure, '') <> 'volume_lost')"

/* All that a node has in a pool, or with NULL in any. It takes the same few statements for any
 * number, and leaves loss_tell() to housekeeping. */
int loss_declare(struct sql_db *db, const char *node_id, const char *pool);

/* Tells the volume's node. One that had been deleted is now deleted for good. */
int loss_tell(struct sql_db *db, const char *id);

/* A catalog of version 1 has left the volumes of retired nodes as they were. */
int loss_catch_up(struct sql_db *db);
