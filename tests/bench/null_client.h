/* Sessions on the null device, whose tenants have a limit that does not bind. */
#pragma once

#include "blockd/attachment.h"
#include "tests/bench/null_device.h"

struct null_client {
    struct rtrs_poller *poller;
    struct throttle_port *port;
    struct qos_tenant *tenant;
    struct store *store;
    enum rtrs_kind kind;
    unsigned volumes;
    uint64_t volume_bytes;

    struct null_path *path;
    uint64_t requests;
};

void null_tenant_init(struct qos_tenant *tenant);

/* Sets `path`, and fills all its chunks. */
void null_client_connect(struct null_client *client);

/* Puts a request for a scattered offset into the chunk. An offset comes again only after all the
 * others. */
void null_client_refill(struct null_client *client, unsigned tag);
