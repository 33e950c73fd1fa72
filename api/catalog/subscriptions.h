/* A node hears of a tenant or a policy only once it has a use for it, so that a change costs as
 * many messages as it concerns nodes. All of this runs inside a transaction. */
#pragma once

#include "common/sql/sql.h"

/* Records a change for the node, unless it holds the object already or the ID is empty. */
int holders_add(struct sql_db *db, const char *node_id, const char *id);

/* Adds all that a volume needs on its node. */
int holders_follow_volume(struct sql_db *db, const char *volume_id);

/* Records a change for every holder. A tenant's brings its policy along. */
int holders_tell(struct sql_db *db, const char *id);

/* Records a tombstone for each, and forgets them. */
int holders_dismiss(struct sql_db *db, const char *id);
