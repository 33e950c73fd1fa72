/* What a tenant asks of this node, by which berth-api divides its quotas and limits. */
#pragma once

#include "blockd/control/state/tenants.h"
#include "common/http/exchange.h"

int rpc_post_heartbeat(struct http_exchange *exchange);

/* Returns a new object, or NULL. */
json_t *demand_describe_locked(const struct tenant *tenant);
