/* The workers of a node, as they are now. Their load changes too often to be kept in the catalog.
 */
#pragma once

#include "api/core/op.h"

/* Outside the transaction. Gives a new array, which is empty for a node of an older release. NULL
 * stands for a single server's node. */
int workers_fetch(struct op *op, const char *node_id, json_t **workers);
