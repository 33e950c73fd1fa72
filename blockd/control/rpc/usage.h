/* The usage of tenants and volumes, as the REST API passes it on. */
#pragma once

#include "common/http/exchange.h"

int rpc_get_tenant_usage(struct http_exchange *exchange);
int rpc_get_volume_usage(struct http_exchange *exchange);
int rpc_get_activity(struct http_exchange *exchange);
