/* The listeners for NVMe over TCP, which join NVMe's front end to its TCP server. */
#include <string.h>

#include "blockd/control/admit/nvme_admission.h"
#include "blockd/control/admit/nvme_credentials.h"
#include "blockd/control/admit/nvme_queue_grants.h"
#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/protocols.h"
#include "blockd/control/state/sessions.h"
#include "common/log.h"
#include "common/net/interfaces.h"

static void usage_changed(void *node, void *session, const struct nvme_tcp_usage *usage)
{
    const struct rtrs_resources held = resources_of_tcp(*usage);

    node_paths_changed(node, session, &held);
}

/* A card that is missing must not keep the node from serving over another card. */
static int open_sockets(struct node *node, struct error *error)
{
    const struct options *options = node->options;
    struct socket_server *sockets = nvme_tcp_server_sockets(node->nvme_tcp_server);
    size_t missing = 0;

    for (size_t i = 0; i < options->nvme_tcp_listener_count; i++) {
        const struct socket_listener_config *listener = &options->nvme_tcp_listeners[i];
        int r = socket_server_listen(sockets, listener, false, error);
        if (r == -EADDRNOTAVAIL && ++missing < options->nvme_tcp_listener_count) {
            log_warning("%s; going on without it for now", error->text);
            r = socket_server_listen(sockets, listener, true, error);
        }
        if (r < 0)
            return r;
    }
    return 0;
}

/* The server exists without listeners too, since the node may have sessions from an earlier run. */
static int open_listeners(struct node *node, struct error *error)
{
    static const struct nvme_tcp_ops ops = {subsystem_find_tls_key, usage_changed,
                                            node_session_ended};
    const struct nvme_config config = subsystem_config(node, NVME_OVER_TCP);
    int r = nvme_tcp_server_new(&ops, node, &config, &node->nvme_tcp_server);

    return r < 0 ? error_set(error, r, "cannot set up NVMe over TCP: %s", strerror(-r))
                 : open_sockets(node, error);
}

static size_t log_listeners(const struct node *node)
{
    const struct options *options = node->options;
    char text[ENDPOINT_TEXT_SIZE];

    for (size_t i = 0; i < options->nvme_tcp_listener_count; i++) {
        const struct socket_listener_config *listener = &options->nvme_tcp_listeners[i];
        log_info("serving NVMe over TCP on %s, with TLS %s",
                 endpoint_format(text, &listener->address.endpoint),
                 tls_name(listener->tls_required));
    }
    return options->nvme_tcp_listener_count;
}

static int describe(struct node *node, json_t *addresses)
{
    char text[INET6_ADDRSTRLEN];
    int failed = 0;

    for (size_t i = 0; i < node->options->nvme_tcp_listener_count; i++) {
        const struct socket_listener_config *listener = &node->options->nvme_tcp_listeners[i];
        const union endpoint *address = &listener->address.endpoint;
        json_t *path =
            queues_describe_path(node->options, endpoint_format_host(text, address),
                                 endpoint_port(address), !atomic_load(&node->is_nvme_tcp_down[i]));
        failed |= json_object_set_new(path, "tls", json_string(tls_name(listener->tls_required)));
        failed |= json_array_append_new(addresses, path);
    }
    return failed;
}

static void check_health(struct node *node)
{
    char text[INET6_ADDRSTRLEN];

    for (size_t i = 0; i < node->options->nvme_tcp_listener_count; i++) {
        const union endpoint *address = &node->options->nvme_tcp_listeners[i].address.endpoint;
        int r = interface_is_up_at(address);
        bool is_down = r == 0;

        if (r >= 0 && atomic_exchange(&node->is_nvme_tcp_down[i], is_down) != is_down)
            log_message(is_down ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "the TCP path %s is %s",
                        endpoint_format_host(text, address), is_down ? "down" : "up");
    }
}

static struct socket_server *sockets_of(struct node *node)
{
    return node->options->nvme_tcp_listener_count ? nvme_tcp_server_sockets(node->nvme_tcp_server)
                                                  : NULL;
}

static void stop(struct node *node)
{
    nvme_tcp_server_free(node->nvme_tcp_server);
}

const struct listener_protocol nvme_tcp_listeners = {
    .status_field = "nvme_tcp",
    .listen = open_listeners,
    .log_listeners = log_listeners,
    .describe = describe,
    .check_health = check_health,
    .thread_title = "the NVMe over TCP thread",
    .sockets = sockets_of,
    .stop = stop,
};
