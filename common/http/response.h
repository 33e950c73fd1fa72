/* For the server: turns what a handler has made of an exchange into the answer. */
#pragma once

#include <microhttpd.h>

#include "common/http/exchange.h"

#define HTTP_HEADER_REQUEST_ID "X-Request-Id"

enum MHD_Result http_respond(struct MHD_Connection *connection, struct http_exchange *exchange);
