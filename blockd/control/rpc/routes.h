#pragma once

#include "common/http/exchange.h"

/* Serves the node protocol of docs/node-protocol.md. The server's context is the node. */
int rpc_handle(struct http_exchange *exchange);
