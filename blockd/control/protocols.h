/* The protocols on which the node listens for clients. Each has a file listen_*.c. */
#pragma once

#include <jansson.h>

#include "blockd/control/node.h"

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

    /* Optional. The main thread calls it every few seconds. */
    void (*check_health)(struct node *node);

    /* Only for a protocol with a thread of its own; the others use the RDMA server's. `sockets`
     * returns NULL if the thread is not needed. `stop` runs while the workers still do, and also
     * after a start that has failed or not happened. */
    const char *thread_title;
    struct socket_server *(*sockets)(struct node *node);
    void (*stop)(struct node *node);
};

extern const struct listener_protocol rnbd_listeners, nvme_rdma_listeners, nvme_tcp_listeners,
    nbd_listeners;

static const struct listener_protocol *const listener_protocols[] = {
    &rnbd_listeners,
    &nvme_rdma_listeners,
    &nvme_tcp_listeners,
    &nbd_listeners,
};

enum {
    LISTENER_PROTOCOL_COUNT = ARRAY_COUNT(listener_protocols)
};

static inline struct socket_server *sockets_of_protocol(struct node *node, size_t index)
{
    return listener_protocols[index]->sockets ? listener_protocols[index]->sockets(node) : NULL;
}
