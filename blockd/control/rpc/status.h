/* GET /v1/node: what the node is, and where clients reach it. */
#pragma once

#include "common/http/exchange.h"

int rpc_get_node(struct http_exchange *exchange);
