/* Counts each tenant's operations and bytes, for billing. Only stored counts are reported, so a
 * crash can lose the last few seconds but never makes a count decrease. */
#pragma once

#include "blockd/control/node.h"
#include "blockd/control/state/tenants.h"

/* Adds all IO of the tenant since the node started to `totals`. */
void tenant_add_up_io_locked(const struct tenant *tenant, struct io_totals totals[QOS_LANE_COUNT]);

/* Stores the IO counts of one tenant, or of all tenants if `only_id` is NULL. */
int metering_store_locked(struct node *node, const char *only_id);
