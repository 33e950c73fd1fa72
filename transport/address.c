#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/ib.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "common/net/endpoint.h"
#include "transport/nvme_rdma.h"
#include "transport/verbs.h"

static struct sockaddr_ib gid_address(const union endpoint *endpoint)
{
    struct sockaddr_ib address = {
        .sib_family = AF_IB,
        .sib_pkey = 0xffff,
        .sib_sid = htobe64(RDMA_IB_PS_IB | endpoint_port(endpoint)),
        .sib_sid_mask = UINT64_MAX,
    };

    memcpy(&address.sib_addr, &endpoint->ipv6.sin6_addr, sizeof(address.sib_addr));
    return address;
}

static struct rtrs_address from_endpoint(union endpoint endpoint, uint16_t port, bool is_gid)
{
    struct rtrs_address address = {0};

    /* IPv6 has its port at the same offset. */
    endpoint.ipv4.sin_port = htons(port);
    if (is_gid) {
        struct sockaddr_ib gid = gid_address(&endpoint);
        memcpy(&address, &gid, sizeof(gid));
    } else {
        memcpy(&address, &endpoint, sizeof(endpoint));
    }
    return address;
}

static int parse(const char *text, uint16_t default_port, struct rtrs_address *address)
{
    bool is_gid = strncmp(text, "gid:", 4) == 0;
    union endpoint endpoint;

    if (is_gid || strncmp(text, "ip:", 3) == 0)
        text = strchr(text, ':') + 1;
    if (endpoint_parse(text, default_port, &endpoint) < 0)
        return -EINVAL;
    if (is_gid && (endpoint.any.sa_family != AF_INET6 || endpoint_port(&endpoint) > INT16_MAX))
        return -EINVAL;

    *address = from_endpoint(endpoint, endpoint_port(&endpoint), is_gid);
    return 0;
}

int rtrs_address_parse(const char *text, struct rtrs_address *address)
{
    return parse(text, RTRS_DEFAULT_PORT, address);
}

int nvme_address_parse(const char *text, struct rtrs_address *address)
{
    return strncmp(text, "gid:", 4) == 0 ? -EINVAL : parse(text, NVME_RDMA_IP_PORT, address);
}

union endpoint address_as_endpoint(const struct rtrs_address *address)
{
    union endpoint endpoint;
    struct sockaddr_ib gid;

    memcpy(&endpoint, address, sizeof(endpoint));
    if (address->socket.ss_family == AF_IB) {
        memcpy(&gid, address, sizeof(gid));
        endpoint.ipv6.sin6_family = AF_INET6;
        endpoint.ipv6.sin6_port = htons((uint16_t)be64toh(gid.sib_sid));
        memcpy(&endpoint.ipv6.sin6_addr, &gid.sib_addr, sizeof(gid.sib_addr));
    }
    return endpoint;
}

const char *rtrs_address_format(char text[RTRS_ADDRESS_TEXT_SIZE],
                                const struct rtrs_address *address)
{
    union endpoint endpoint = address_as_endpoint(address);
    char host[INET6_ADDRSTRLEN];

    snprintf(text, RTRS_ADDRESS_TEXT_SIZE, "%s:%s",
             address->socket.ss_family == AF_IB ? "gid" : "ip",
             endpoint_format_host(host, &endpoint));
    return text;
}

const char *nvme_address_format(char text[RTRS_ADDRESS_TEXT_SIZE],
                                const struct rtrs_address *address)
{
    union endpoint endpoint = address_as_endpoint(address);

    return endpoint_format_host(text, &endpoint);
}

uint16_t rtrs_address_port(const struct rtrs_address *address)
{
    union endpoint endpoint = address_as_endpoint(address);

    return endpoint_port(&endpoint);
}

bool address_is_wildcard(const struct rtrs_address *address)
{
    union endpoint endpoint = address_as_endpoint(address);

    if (endpoint.any.sa_family == AF_INET)
        return endpoint.ipv4.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&endpoint.ipv6.sin6_addr);
}

bool address_is_same_host(const struct rtrs_address *a, const struct rtrs_address *b)
{
    union endpoint first = address_as_endpoint(a), second = address_as_endpoint(b);

    return a->socket.ss_family == b->socket.ss_family && endpoint_is_same_host(&first, &second);
}

/* librdmacm closes removed devices only when it lists the devices, and with some drivers a removal
 * waits until then. */
static void close_removed_devices(void)
{
    struct ibv_context **devices = rdma_get_devices(NULL);

    if (devices)
        rdma_free_devices(devices);
}

struct rdma_cm_id *address_bind_any_port(const struct rtrs_address *address)
{
    struct rtrs_address any_port =
        from_endpoint(address_as_endpoint(address), 0, address->socket.ss_family == AF_IB);
    struct rdma_cm_id *id;

    if (cm_id_new(NULL, address, NULL, &id) < 0)
        return NULL;
    if (rdma_bind_addr(id, (struct sockaddr *)&any_port) == 0 && id->verbs)
        return id;
    cm_id_free(id);
    close_removed_devices();
    return NULL;
}

bool address_has_device(const struct rtrs_address *address)
{
    struct rdma_cm_id *id = address_bind_any_port(address);

    cm_id_free(id);
    return id != NULL;
}

/* False for an interface without an address of that family. */
static bool read_interface(const struct ifaddrs *interface, sa_family_t family,
                           union endpoint *endpoint)
{
    *endpoint = (union endpoint){.any.sa_family = family};
    if (!interface->ifa_addr || interface->ifa_addr->sa_family != family)
        return false;
    memcpy(endpoint, interface->ifa_addr, endpoint_length(endpoint));
    return true;
}

static bool has_carrier(const struct rtrs_address *address)
{
    union endpoint wanted = address_as_endpoint(address), found;
    struct ifaddrs *interfaces;
    bool is_running = false;

    if (getifaddrs(&interfaces) < 0)
        return false;
    for (struct ifaddrs *i = interfaces; i; i = i->ifa_next)
        is_running |= read_interface(i, wanted.any.sa_family, &found) &&
                      endpoint_is_same_host(&found, &wanted) && i->ifa_flags & IFF_RUNNING;
    freeifaddrs(interfaces);
    return is_running;
}

/* A RoCE port is judged by its interface's carrier. Querying the port would make the kernel log a
 * warning each time if the link has no known speed. */
bool address_is_up(const struct rtrs_address *address)
{
    struct rdma_cm_id *id = address_bind_any_port(address);
    struct ibv_port_attr port;
    bool is_up = id && (address->socket.ss_family == AF_IB
                            ? ibv_query_port(id->verbs, id->port_num, &port) == 0 &&
                                  port.state == IBV_PORT_ACTIVE
                            : has_carrier(address));

    cm_id_free(id);
    return is_up;
}

static bool is_routable(const union endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&endpoint->ipv6.sin6_addr))
        return false;
    return !endpoint_is_loopback(endpoint);
}

int rtrs_address_expand(const struct rtrs_address *address, struct rtrs_address *found,
                        size_t capacity)
{
    struct ifaddrs *interfaces;
    size_t count = 0;

    if (!address_is_wildcard(address)) {
        if (capacity)
            found[count++] = *address;
        return count;
    }
    if (getifaddrs(&interfaces) < 0)
        return -errno;
    for (struct ifaddrs *i = interfaces; i && count < capacity; i = i->ifa_next) {
        union endpoint endpoint;
        if (!read_interface(i, address->socket.ss_family, &endpoint))
            continue;
        struct rtrs_address local = from_endpoint(endpoint, rtrs_address_port(address), false);
        if (is_routable(&endpoint) && address_has_device(&local))
            found[count++] = local;
    }
    freeifaddrs(interfaces);
    return count;
}
