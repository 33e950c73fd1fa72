/* Chooses the node for a volume. Of the pools with the name and the zone that are asked for, those
 * with the most headroom are tried first. */
#pragma once

#include "api/catalog/pools.h"
#include "api/core/op.h"

typedef int placement_attempt(struct op *op, const struct node_pool *pool, void *context);

/* Calls `attempt` for one candidate after another, until it succeeds. What a refused attempt has
 * changed is taken back. If all are refused, the refusal is that of the first. */
int placement_try(struct op *op, const char *tenant_id, struct placement_constraints constraints,
                  placement_attempt *attempt, void *context);
