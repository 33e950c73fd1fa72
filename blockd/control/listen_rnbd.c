/* The listeners for RNBD. */
#include "blockd/control/listen_rdma.h"
#include "blockd/control/protocols.h"
#include "common/log.h"

static int add_listener(struct node *node, const struct listener_config *listener, bool binds)
{
    return (binds ? rtrs_server_listen
                  : rtrs_server_listen_later)(node->transport, &listener->address, listener->keys);
}

static int open_listeners(struct node *node, struct error *error)
{
    return rdma_open_listeners(node, FABRIC_RNBD, add_listener, error);
}

static size_t log_listeners(const struct node *node)
{
    const struct options *options = node->options;
    char text[RTRS_ADDRESS_TEXT_SIZE];

    for (size_t i = 0; i < options->listener_counts[FABRIC_RNBD]; i++) {
        const struct listener_config *listener = &options->listeners[FABRIC_RNBD][i];
        if (node->advertised[FABRIC_RNBD].is_unfit[i])
            continue;
        log_info("serving RNBD on %s, port %u, with %s keys",
                 rtrs_address_format(text, &listener->address),
                 rtrs_address_port(&listener->address), keys_name(listener->keys));
    }
    return options->listener_counts[FABRIC_RNBD];
}

static int describe(struct node *node, json_t *addresses)
{
    const struct advertised *advertised = &node->advertised[FABRIC_RNBD];
    char text[RTRS_ADDRESS_TEXT_SIZE];
    int failed = 0;
    NODE_LOCKED(node);

    for (size_t i = 0; i < advertised->count; i++) {
        const struct listener_config *path = &advertised->paths[i];
        json_t *object =
            json_pack("{ss si ss sb sb}", "address", rtrs_address_format(text, &path->address),
                      "port", (int)rtrs_address_port(&path->address), "keys", keys_name(path->keys),
                      "up", !advertised->is_down[i], "needs_fused_reads",
                      advertised->fitness[i] == PORT_NEEDS_FUSED_READS);
        failed |= json_array_append_new(addresses, object);
    }
    return failed;
}

const struct listener_protocol rnbd_listeners = {
    .status_field = "rdma",
    .listen = open_listeners,
    .log_listeners = log_listeners,
    .describe = describe,
};
