/* Gives up volumes and snapshots for lost, with their pool or their node. From then on they cost
 * nothing, and can only be detached and deleted. All of this runs inside a transaction. */
#pragma once

#include "common/sql/sql.h"

/* For all that a node has in a pool, or with NULL in any. Housekeeping calls loss_tell() later. */
int loss_declare(struct sql_db *db, const char *node_id, const char *pool);

/* Tells the volume's node. A volume that had been deleted and kept is now deleted for good. */
int loss_tell(struct sql_db *db, const char *id);

/* A catalog of version 1 has left the volumes of retired nodes as they were. */
int loss_catch_up(struct sql_db *db);
