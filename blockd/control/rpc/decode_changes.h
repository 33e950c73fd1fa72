/* Reads the catalog's changes, and hands them to the code for their kind of object. */
#pragma once

#include "common/http/exchange.h"

/* Takes the PUT routes, and fails any other request as unrouted. */
int rpc_put(struct http_exchange *exchange);
