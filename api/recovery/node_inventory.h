/* Copies what a node has into the catalog's inventory, for work that runs under op_maintain(). */
#pragma once

#include "api/catalog/nodes.h"
#include "api/core/op.h"

/* Outside a transaction. */
int inventory_take(struct op *op, const char *node_id);

/* A call to a node. Each has the full time, since a large node needs many. */
int inventory_ask(struct op *op, const char *node_id, const char *method, const char *path,
                  const json_t *body, json_t **reply);

/* In the transaction. Gives a new array with a single server's node, or with that set of a cluster.
 */
int inventory_select_nodes(struct op *op, enum node_set in_cluster, json_t **nodes);

/* In a transaction. Fails if another instance may have replaced the inventory. */
int inventory_require_whole(struct op *op);
