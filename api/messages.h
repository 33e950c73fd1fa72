/* What the node is told of each kind of object. Under `about` goes what only the catalog needs: the
 * node keeps it unread, for a catalog that has lost it. adoption_script.c reads it back, so a field
 * may be added but never change its meaning. */
#pragma once

#include "api/changes.h"

/* The collection in the node protocol that an object belongs to: "volumes" and so on. */
const char *message_collection(const char *id);

/* Gives the object's unconfirmed change and its message, or -ENOENT. Call it in a transaction. */
int message_for(sqlite3 *db, const char *id, struct change *change, json_t **message);
