/* The protocols on which the node listens for clients. Each has a file listen_*.c. */
#pragma once

#include <jansson.h>

#include "blockd/control/node.h"
#include "common/daemon/watchdog.h"

struct listener_protocol {
    const char *status_field; /* its array of listeners in GET /v1/node */

    /* Opens the listeners in the node's options, of which there may be none. The RDMA server exists
     * by then, but the node's state has not been loaded, and no client may be served yet. */
    int (*listen)(struct node *node, struct error *error);

    /* Logs each listener, and returns how many there are. */
    size_t (*log_listeners)(const struct node *node);

    /* Appends an object for each address that clients are given. Returns 0, or not 0 without
     * memory. */
    int (*describe)(struct node *node, json_t *addresses);

    /* Only for a protocol with a thread of its own; the others use the RDMA server's. `stop` runs
     * while the workers still do, and also after a start that has failed or not happened. `probe`
     * returns false if the thread was not needed. */
    int (*start)(struct node *node);
    void (*stop)(struct node *node);
    bool (*probe)(struct node *node, struct thread_probe *probe);
};

extern const struct listener_protocol rnbd_listeners, nvme_rdma_listeners, nbd_listeners;

static const struct listener_protocol *const listener_protocols[] = {
    &rnbd_listeners,
    &nvme_rdma_listeners,
    &nbd_listeners,
};

enum {
    LISTENER_PROTOCOL_COUNT = ARRAY_COUNT(listener_protocols)
};
