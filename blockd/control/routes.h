#pragma once

#include "common/http_exchange.h"

/* Serves the node protocol of docs/node-protocol.md. The server's context is the node. */
int control_handle(struct http_exchange *exchange);

/* status.c */
int control_get_node(struct http_exchange *exchange);
