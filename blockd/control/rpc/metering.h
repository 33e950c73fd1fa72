/* POST /v1/metering: stores the tenants' IO counts, and reports them. */
#pragma once

#include "common/http/exchange.h"

int rpc_post_metering(struct http_exchange *exchange);
