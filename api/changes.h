/* The changes that the catalog has decided and a node has yet to confirm. An object has at most
 * one: its newest state, or its tombstone. All of this runs inside a transaction. */
#pragma once

#include <jansson.h>

#include "common/id.h"
#include "common/sqlite.h"

struct change {
    char object_id[ID_SIZE];
    char node_id[ID_SIZE];
    uint64_t generation;
    bool deleted;
};

int change_record(sqlite3 *db, const char *node_id, const char *object_id);
int change_record_tombstone(sqlite3 *db, const char *node_id, const char *object_id);

/* -ENOENT if the node has confirmed all there is to say about the object. */
int change_find(sqlite3 *db, const char *object_id, struct change *change);

/* The oldest change with a generation above `after` and at most `until`, or -ENOENT. */
int change_find_next(sqlite3 *db, uint64_t after, uint64_t until, struct change *change);

int change_last_generation(sqlite3 *db, uint64_t *generation);

/* Makes a new object with the fields that every message to a node has. */
int change_start_message(sqlite3 *db, const struct change *change, json_t **message);

/* Strikes the change off. Returns 1, or 0 if it had been confirmed or replaced already. */
int change_remove(sqlite3 *db, const struct change *change);
