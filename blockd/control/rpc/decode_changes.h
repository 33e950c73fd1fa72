/* Decodes the catalog's changes, and passes each to the module for its kind of object. */
#pragma once

#include "common/http/exchange.h"

/* Takes the PUT routes, and fails any other request as unrouted. */
int rpc_put(struct http_exchange *exchange);
