/* Brings the counters for billing up to date. The catalog keeps the byte-hours itself, and the
 * nodes count the operations and the bytes. */
#pragma once

#include "api/core/op.h"

/* Outside a transaction. For all tenants of one node. */
int metering_collect_all(struct node_calls *calls, const char *node_id);

/* For an array of tenants, on the nodes that fanout_select() gives for `scope`. In a cluster, a
 * node that does not answer counts with what it last reported. It returns inside a new transaction.
 */
int metering_refresh(struct op *op, const char *scope, json_t *tenant_ids);
