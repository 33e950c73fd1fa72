/* The API's HTTP servers: on systemd's sockets, and on the addresses in its settings. */
#pragma once

#include "api/http/api.h"
#include "api/options.h"

/* It starts zeroed. */
struct listeners {
    struct http_server *servers[2 * LISTENERS_MAX];
};

/* Stop them after a failure too. */
int listeners_start(struct listeners *listeners, const struct options *options, struct api *api,
                    struct error *error);
void listeners_stop(struct listeners *listeners);
