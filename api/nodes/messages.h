/* What a node is told of an object. Most of it comes from the field table of the object's kind.
 * Nodes keep these messages for an adoption, so a field may be added but must never change its
 * meaning. */
#pragma once

#include "api/catalog/outbox.h"
#include "model/storage_node.h"

/* In a transaction. The caller releases the message even after a failure. */
int message_for(struct sql_db *db, const struct change *change, const struct storage_node *node,
                json_t **message);
