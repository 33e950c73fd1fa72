/* The API's HTTP servers: on systemd's sockets, and on the addresses in its settings. */
#pragma once

#include "api/http/request.h"

/* It starts zeroed. */
struct listeners {
    struct http_server *servers[2 * LISTENERS_MAX];
};

/* Stop them after a failure too. */
int listeners_start(struct listeners *listeners, struct api *api, struct error *error);
void listeners_stop(struct listeners *listeners);
