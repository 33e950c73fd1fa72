/* The table `moves`. A volume has at most one. */
#pragma once

#include "common/sql/sql.h"
#include "model/volume.h"

enum {
    MOVES_COPIED_MAX = 8, /* at once */
    MOVES_COPIED_PER_TENANT_MAX = 4,
};

/* By the ID of the move or of its volume. */
int moves_load(struct sql_db *db, const char *id, struct move *move);

int moves_insert(struct sql_db *db, const struct move *move);
int moves_update(struct sql_db *db, const struct move *old, const struct move *new);
int moves_remove(struct sql_db *db, const char *id);

/* Whether any goes from or to the node. */
int moves_involve(struct sql_db *db, const char *node_id);

/* Gives the moves that can be copied on now: each tenant's furthest, then each tenant's next, and
 * so on up to the limit for a tenant. */
int moves_list_copyable(struct sql_db *db, bool is_cluster, json_t **ids);

/* Gives what a drain can begin to move off a node, as far as `most` moves at once allow. */
int moves_list_drainable(struct sql_db *db, const char *node_id, unsigned most,
                         json_t **volume_ids);

/* For a pool, or with NULL a node, that is gone for good. Gives the volumes whose copy has arrived
 * there and can turn back, and then all whose move has to end. */
int moves_prepare_for_loss(struct sql_db *db, const char *node_id, const char *pool,
                           json_t **turning_back, json_t **ending);

/* During an adoption: gives the volumes that the catalog wrongly believes to have arrived on the
 * node. */
int moves_list_unarrived(struct sql_db *db, const char *node_id, json_t **volume_ids);

/* During an adoption: gives the other volumes that are moving from or to the node. */
int moves_list_adopted(struct sql_db *db, const char *node_id, json_t **volume_ids);
