#pragma once

#include "common/http_exchange.h"

/* Answers a request to the REST API. The exchange's context is the `struct api`. */
int routes_handle(struct http_exchange *exchange);
