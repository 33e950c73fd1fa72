/* Takes a request from its route to its answer. */
#pragma once

#include "common/http/exchange.h"

/* The exchange's context is a `struct api`. */
int dispatch_request(struct http_exchange *exchange);

/* For a request that reaches no route. */
void dispatch_malformed(struct http_exchange *exchange);
