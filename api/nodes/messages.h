/* What the node is told of each kind of object. Under `about` goes what only the catalog needs: the
 * node keeps it unread, for a catalog that has lost it. adoption_script.c reads it back, so a field
 * may be added but never change its meaning. */
#pragma once

#include "api/catalog/outbox.h"

/* The collection in the node protocol that an object belongs to: "volumes" and so on. */
const char *message_collection(const char *id);

/* In a transaction. The caller releases the message even after a failure. */
int message_for(struct sql_db *db, const struct change *change, json_t **message);
