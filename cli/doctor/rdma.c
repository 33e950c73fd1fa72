/* RDMA devices, as sysfs shows them. */
#include <arpa/inet.h>
#include <glob.h>
#include <string.h>

#include "cli/doctor/checks.h"

bool has_rdma_device(void)
{
    AUTO(globfree) glob_t devices = {0};

    return glob(RDMA_DEVICE_DIRECTORY "/*", 0, NULL, &devices) == 0;
}

static void check_link(struct examination *exam, const struct port *port)
{
    char fix[FIX_SIZE];

    if (*port->interface)
        snprintf(fix, sizeof(fix), "check the cable, and run `ip link set %s up`", port->interface);
    else
        snprintf(fix, sizeof(fix),
                 "check the cable and the interface; InfiniBand also needs a subnet manager, such "
                 "as opensm");
    report(exam, port->is_up ? VERDICT_OK : VERDICT_WARNING, "link", port->is_up ? NULL : fix,
           "%s is %s", port->name, port->state);
}

static void check_gids(struct examination *exam, const struct port *port)
{
    char fix[FIX_SIZE];

    snprintf(fix, sizeof(fix), "give it an IP address: ip address add ADDRESS/PREFIX dev %s",
             *port->interface ? port->interface : "INTERFACE");
    if (*port->address)
        report(exam, VERDICT_OK, "gid", NULL, "%s has %s", port->name, port->address);
    else
        report(exam, VERDICT_WARNING, "gid", fix, "%s has no GID that another machine can reach",
               port->name);
}

void check_rdma(struct examination *exam, enum verdict if_absent)
{
    static const char fix[] =
        "install rdma-core and load the card's driver. Without a card, use `nvme_tcp = ADDRESS` in "
        "blockd.conf, or `systemctl enable --now berth-soft-roce@INTERFACE` sets up Soft-RoCE on "
        "an Ethernet interface, as `rdma link add rxe0 type rxe netdev INTERFACE` does until the "
        "next boot";
    AUTO(ports_done) struct ports ports = ports_read();
    bool is_any_up = false;

    if (!ports.count) {
        report(exam, if_absent, "rdma", if_absent == VERDICT_OK ? NULL : fix,
               "there is no RDMA device, so only NVMe over TCP and NBD work");
        return;
    }
    for_each_port (port, ports) {
        check_link(exam, port);
        if (port->rdma.fabric != RDMA_FABRIC_IWARP)
            check_gids(exam, port);
        is_any_up |= port->is_up;
    }
    check_mtus(exam, &ports);
    if (!is_any_up)
        report(exam, MAX(if_absent, VERDICT_WARNING), "rdma", "bring one of the links above up",
               "no RDMA port is active");
}

/* Over RoCE, each address of the interface is a GID of its device. */
static bool is_a_gid(const union endpoint *endpoint)
{
    struct in6_addr wanted = endpoint->ipv6.sin6_addr, gid;
    AUTO(globfree) glob_t gids = {0};

    if (endpoint->any.sa_family == AF_INET)
        wanted =
            (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), endpoint->ipv4.sin_addr.s_addr}};
    if (IN6_IS_ADDR_UNSPECIFIED(&wanted) || (IN6_IS_ADDR_V4MAPPED(&wanted) && !wanted.s6_addr32[3]))
        return true;
    glob(RDMA_DEVICE_DIRECTORY "/*/ports/*/gids/*", 0, NULL, &gids);
    for (size_t i = 0; i < gids.gl_pathc; i++) {
        if (read_gid(gids.gl_pathv[i], &gid) && IN6_ARE_ADDR_EQUAL(&gid, &wanted))
            return true;
    }
    return false;
}

/* sysfs does not show the addresses of InfiniBand and iWARP ports, so a listener's address can be
 * checked only if all ports are RoCE. */
static bool is_all_roce(void)
{
    AUTO(ports_done) struct ports ports = ports_read();
    bool is_roce = true;

    for_each_port (port, ports)
        is_roce &= port->rdma.fabric == RDMA_FABRIC_ROCE;
    return is_roce;
}

bool read_listener(const char *setting, char address[CONFIG_LINE_MAX_BYTES],
                   union endpoint *endpoint)
{
    snprintf(address, CONFIG_LINE_MAX_BYTES, "%.*s", (int)strcspn(setting, ","), setting);
    return endpoint_parse(address + (strncmp(setting, "ip:", 3) ? 0 : 3), 1, endpoint) == 0;
}

void check_rdma_listeners(struct examination *exam, const json_t *listeners)
{
    const json_t *listener;
    size_t index;

    if (!listeners && has_rdma_device())
        report(exam, VERDICT_WARNING, "listener",
               "add `rdma = ADDRESS` to blockd.conf, and restart berth-blockd",
               "the node has no RDMA listener");
    json_array_foreach (listeners, index, listener) {
        char address[CONFIG_LINE_MAX_BYTES];
        union endpoint endpoint;
        if (read_listener(json_string_value(listener), address, &endpoint) && is_all_roce() &&
            !is_a_gid(&endpoint))
            report(exam, VERDICT_FAILURE, "listener",
                   "in blockd.conf, use an address of an interface that `rdma link show` lists",
                   "no RDMA device has the address %s", address);
    }
}
