/* The listening socket of an HTTP server. */
#pragma once

#include "common/endpoint.h"
#include "common/error.h"

struct http_address {
    const char *socket_path; /* a Unix socket, or NULL for `endpoint` */
    union endpoint endpoint;
};

/* Returns a descriptor. A Unix socket gets mode 0600 and replaces one that nobody listens on. */
int http_listen(const struct http_address *address, struct error *error);
