/* Lets a catalog compare itself with the node, and catch up after a restore. */
#pragma once

#include "common/http/exchange.h"

int rpc_post_restore(struct http_exchange *exchange);
int rpc_get_objects(struct http_exchange *exchange);
int rpc_get_files(struct http_exchange *exchange);
