#pragma once

#include "common/http/exchange.h"

/* Takes a request from its route to its answer. The server's context is a `struct api`. */
int serve_request(struct http_exchange *exchange);
