/* The heartbeat reports each tenant's demand on this node. berth-api uses the demands to divide the
 * tenant's quotas and limits among the nodes. */
#pragma once

#include "blockd/control/state/tenants.h"
#include "common/http/exchange.h"

int rpc_post_heartbeat(struct http_exchange *exchange);

/* Returns a new object, or NULL. */
json_t *demand_describe_locked(const struct tenant *tenant);
