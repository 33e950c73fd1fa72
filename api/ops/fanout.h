/* Asking all nodes that a request concerns. */
#pragma once

#include "api/http/request.h"

/* In the transaction. Gives a new array for for_each_id(): in a cluster the nodes that answer, of
 * those that hold the request's tenant if it has one. Otherwise it has only NULL, for the local
 * one.
 */
int fanout_select(struct request *request, json_t **nodes);

/* Outside the transaction, and with the full time. In a cluster, a node that fails only leaves
 * `*reply` NULL, so that it does not hide the others. */
int fanout_get(struct request *request, const char *node_id, const char *path, json_t **reply);

/* Adds one node's figures for a tenant to those of others. */
void fanout_add_usage(json_t *sum, json_t *usage);
