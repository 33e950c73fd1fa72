/* The changes that the catalog has decided and a node has yet to confirm. An object has at most
 * one for each node: its newest state, or its tombstone. All of this runs inside a transaction. */
#pragma once

#include <jansson.h>

#include "common/id.h"
#include "common/sql/sql.h"

/* What a tombstone removes from a node that its object has left. The numbers are stored. */
enum leftover {
    LEFTOVER_NONE,
    LEFTOVER_RECORD = 1, /* but no data, which another node now serves */
    LEFTOVER_DATA,
};

struct change {
    char object_id[ID_SIZE];
    char node_id[ID_SIZE];
    uint64_t generation;
    bool deleted;
    enum leftover leftover;
    uint32_t db_session; /* of the instance that has recorded it */
};

int change_record(struct sql_db *db, const char *node_id, const char *object_id);
int change_record_tombstone(struct sql_db *db, const char *node_id, const char *object_id);

int change_record_leftover(struct sql_db *db, const char *node_id, const char *object_id,
                           enum leftover leftover);

/* Withdraws it, although the node may have it. */
int change_drop(struct sql_db *db, const char *node_id, const char *object_id);

/* -ENOENT if the node has confirmed all there is to say about the object. For an object that lives
 * on one node, NULL stands for that. */
int change_find(struct sql_db *db, const char *node_id, const char *object_id,
                struct change *change);

/* The oldest change with a generation above `after` and at most `until`, of one node or with NULL
 * of any; or -ENOENT. */
int change_find_next(struct sql_db *db, const char *node_id, uint64_t after, uint64_t until,
                     struct change *change);

int change_last_generation(struct sql_db *db, uint64_t *generation);

/* Makes a new object with the fields that every message to a node has. */
int change_start_message(struct sql_db *db, const struct change *change, json_t **message);

/* Strikes the change off. Returns 1, or 0 if it had been confirmed or replaced already. */
int change_remove(struct sql_db *db, const struct change *change);
