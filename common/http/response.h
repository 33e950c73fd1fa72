/* For the server: builds and queues the HTTP response for an exchange that a handler has
 * finished. */
#pragma once

#include <microhttpd.h>

#include "common/http/exchange.h"

#define HTTP_HEADER_REQUEST_ID "X-Request-Id"

enum MHD_Result http_respond(struct MHD_Connection *connection, struct http_exchange *exchange);
