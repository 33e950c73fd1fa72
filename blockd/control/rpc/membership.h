/* PUT /v1/membership: joins the node to a cluster. */
#pragma once

#include "common/http/exchange.h"

int rpc_put_membership(struct http_exchange *exchange);
