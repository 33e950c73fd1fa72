#include "api/protocols/fit.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    DISCARD_PORT = 9
};

const char *obstacle_text(enum obstacle obstacle)
{
    static const char *const texts[] = {
        [OBSTACLE_AUTHENTICATION] =
            "the host cannot authenticate, so admit it with `berthctl host allow --nvme-address`",
        [OBSTACLE_NVME_TLS] =
            "the node requires TLS, so run tlshd on the host or give the listener ,tls=optional",
        [OBSTACLE_FUSED_READS] = "the node needs fused reads, which the host does not use",
        [OBSTACLE_KERNEL_WITHOUT_TLS] = "the node requires TLS, which the kernel's client lacks",
        [OBSTACLE_OTHER_MACHINE] = "the node serves it only to its own machine",
        [OBSTACLE_SAME_MACHINE] = "the kernel is too old to use it within one machine",
        [OBSTACLE_LISTENER_DOWN] = "the node's listeners are down",
        [OBSTACLE_NO_LISTENER] = "the node has no listener",
        [OBSTACLE_NO_DRIVER] = "the host cannot use it",
    };

    return texts[obstacle];
}

/* An empty address stands for a Unix socket. The kernel reaches an address of this machine from
 * that same address, and connecting a datagram socket sends nothing. */
static bool is_this_machine(const char *address)
{
    union endpoint endpoint, source;
    socklen_t length = sizeof(source);

    if (endpoint_parse(address, DISCARD_PORT, &endpoint) < 0)
        return !*address;
    if (endpoint_is_loopback(&endpoint))
        return true;
    AUTO(close_fd) int fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(fd, &endpoint.any, endpoint_length(&endpoint)) == 0 &&
           getsockname(fd, &source.any, &length) == 0 && endpoint_is_same_host(&source, &endpoint);
}

static bool share_machine(const struct host_profile *host, const struct storage_node *node)
{
    union endpoint of_host, of_node;

    if (endpoint_parse(host->address, 0, &of_host) == 0 &&
        endpoint_parse(node->address, 0, &of_node) == 0 &&
        endpoint_is_same_host(&of_host, &of_node))
        return true;
    return is_this_machine(host->address) && is_this_machine(node->address);
}

static bool is_local_only(const json_t *listener)
{
    const char *address =
        json_optional_text(listener, "address") ?: json_optional_text(listener, "host");
    union endpoint endpoint;

    return !address ||
           (endpoint_parse(address, 0, &endpoint) == 0 && endpoint_is_loopback(&endpoint));
}

static enum obstacle judge_listener(const struct host_profile *host,
                                    const struct storage_node *node, enum protocol protocol,
                                    const json_t *listener)
{
    const struct abilities *can = &host->abilities;
    bool is_nvme = protocol_has(protocol, PROTOCOL_IS_NVME);

    if (json_is_false(json_object_get(listener, "up")))
        return OBSTACLE_LISTENER_DOWN;
    if (protocol == PROTOCOL_NVME_TCP && can->avoids_local_nvme_tcp && share_machine(host, node))
        return OBSTACLE_SAME_MACHINE;
    if (is_local_only(listener) && !share_machine(host, node))
        return OBSTACLE_OTHER_MACHINE;
    if (listener_needs_fused_reads(listener) && !can->fused_reads)
        return OBSTACLE_FUSED_READS;
    if (listener_requires_tls(listener) && !(is_nvme && can->nvme_tls))
        return is_nvme ? OBSTACLE_NVME_TLS : OBSTACLE_KERNEL_WITHOUT_TLS;
    if (is_nvme && !can->nvme_authentication && !host->is_admitted_by_address)
        return OBSTACLE_AUTHENTICATION;
    return OBSTACLE_NONE;
}

int fit_find_obstacle(const struct host_profile *host, const struct storage_node *node,
                      enum protocol protocol)
{
    json_auto_t *listeners = node_listeners(node, protocol);
    enum obstacle least = OBSTACLE_NO_LISTENER;

    if (!listeners)
        return -ENOMEM;
    if (!host->abilities.protocols[protocol])
        return OBSTACLE_NO_DRIVER;
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        enum obstacle each = judge_listener(host, node, protocol, json_array_get(listeners, i));

        least = MIN(least, each);
    }
    return least;
}
