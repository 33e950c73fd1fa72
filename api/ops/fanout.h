/* Asks all nodes that an operation concerns. */
#pragma once

#include "api/core/op.h"

/* In the transaction. Gives a new array for for_each_id(). In a cluster it has the reachable nodes
 * that know the tenant, or all reachable nodes for an empty ID. For a single server it has only
 * NULL. */
int fanout_select(struct op *op, const char *tenant_id, json_t **nodes);

/* Call it outside the transaction. Each call gets a whole timeout of its own. In a cluster, a node
 * that fails only leaves `*reply` NULL, so that it does not hide the others. */
int fanout_get(struct op *op, const char *node_id, const char *path, json_t **reply);

/* Adds one node's figures for a tenant to those of other nodes. */
void fanout_add_usage(json_t *sum, json_t *usage);
