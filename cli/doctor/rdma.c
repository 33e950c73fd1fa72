/* RDMA devices, as sysfs shows them. */
#include <arpa/inet.h>
#include <glob.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "common/file.h"
#include "common/net/endpoint.h"
#include "host/linux/sysfs.h"

#define DEVICES "/sys/class/infiniband/"

enum {
    WORD_SIZE = 64,
    FIX_SIZE = 256,
    FULL_SPEED_MTU = 4200, /* RoCE's largest packet of 4096 bytes, with its headers */
};

struct port {
    const char *directory;
    char name[WORD_SIZE];      /* DEVICE/NUMBER */
    char interface[WORD_SIZE]; /* empty for InfiniBand */
    char address[WORD_SIZE];   /* one that other machines can reach, or empty */
};

bool has_rdma_device(void)
{
    AUTO(globfree) glob_t devices = {0};

    return glob(DEVICES "*", 0, NULL, &devices) == 0;
}

static bool read_gid(const char *path, struct in6_addr *gid)
{
    char text[WORD_SIZE];

    return sysfs_read("", path, text, sizeof(text)) == 0 && inet_pton(AF_INET6, text, gid) == 1 &&
           !IN6_IS_ADDR_UNSPECIFIED(gid);
}

static void take_gid(struct port *port, const char *path)
{
    char name[WORD_SIZE];
    struct in6_addr gid;

    if (*port->address || !read_gid(path, &gid))
        return;
    snprintf(name, sizeof(name), "gid_attrs/ndevs/%.8s", basename(path));
    sysfs_read(port->directory, name, port->interface, WORD_SIZE);
    if (IN6_IS_ADDR_V4MAPPED(&gid))
        inet_ntop(AF_INET, &gid.s6_addr32[3], port->address, WORD_SIZE);
    else if (!IN6_IS_ADDR_LINKLOCAL(&gid) || !*port->interface)
        inet_ntop(AF_INET6, &gid, port->address, WORD_SIZE);
}

static void read_port(struct port *port, const char *directory)
{
    AUTO(globfree) glob_t gids = {0};
    const char *device = directory + strlen(DEVICES);
    char pattern[PATH_MAX];

    *port = (struct port){.directory = directory};
    snprintf(port->name, WORD_SIZE, "%.*s/%.8s", (int)strcspn(device, "/"), device,
             basename(directory));
    path_join(pattern, directory, "gids/*");
    glob(pattern, 0, NULL, &gids);
    for (size_t i = 0; i < gids.gl_pathc; i++)
        take_gid(port, gids.gl_pathv[i]);
}

static void check_link(struct examination *exam, const struct port *port, bool *is_any_up)
{
    char state[WORD_SIZE] = "unknown", fix[FIX_SIZE];

    sysfs_read(port->directory, "state", state, sizeof(state));
    const char *word = strchr(state, ' ') ? strchr(state, ' ') + 1 : state; /* "4: ACTIVE" */
    bool is_up = strcmp(word, "ACTIVE") == 0;
    if (*port->interface)
        snprintf(fix, sizeof(fix), "check the cable, and run `ip link set %s up`", port->interface);
    else
        snprintf(fix, sizeof(fix),
                 "check the cable and the interface; InfiniBand also needs a subnet manager, such "
                 "as opensm");
    report(exam, is_up ? VERDICT_OK : VERDICT_WARNING, "link", is_up ? NULL : fix, "%s is %s",
           port->name, word);
    *is_any_up |= is_up;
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

static void check_mtu(struct examination *exam, const struct port *port)
{
    char directory[PATH_MAX], mtu[WORD_SIZE], fix[FIX_SIZE];

    if (!*port->interface || path_join(directory, "/sys/class/net", port->interface) < 0 ||
        sysfs_read(directory, "mtu", mtu, sizeof(mtu)) < 0)
        return;
    snprintf(fix, sizeof(fix),
             "ip link set %s mtu 9000, and the same on every switch and machine of the fabric",
             port->interface);
    if (strtoul(mtu, NULL, 10) >= FULL_SPEED_MTU)
        report(exam, VERDICT_OK, "mtu", NULL, "%s has an MTU of %s", port->interface, mtu);
    else
        report(exam, VERDICT_WARNING, "mtu", fix,
               "%s has an MTU of %s, so a block of 4 KiB takes several packets", port->interface,
               mtu);
}

void check_rdma(struct examination *exam, bool is_needed)
{
    enum verdict without = is_needed ? VERDICT_FAILURE : VERDICT_WARNING;
    AUTO(globfree) glob_t ports = {0};
    bool is_any_up = false;

    if (glob(DEVICES "*/ports/*", 0, NULL, &ports) != 0) {
        report(
            exam, without, "rdma",
            "install rdma-core and load the card's driver. Without a card, `systemctl enable --now "
            "berth-soft-roce@INTERFACE` sets up Soft-RoCE on an Ethernet interface, as `rdma link "
            "add rxe0 type rxe netdev INTERFACE` does until the next boot",
            "there is no RDMA device, so only NBD works");
        return;
    }
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        struct port port;
        read_port(&port, ports.gl_pathv[i]);
        check_link(exam, &port, &is_any_up);
        check_gids(exam, &port);
        check_mtu(exam, &port);
    }
    if (!is_any_up)
        report(exam, without, "rdma", "bring one of the links above up", "no RDMA port is active");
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
    glob(DEVICES "*/ports/*/gids/*", 0, NULL, &gids);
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
    AUTO(globfree) glob_t ports = {0};
    bool is_roce = true;

    glob(DEVICES "*/ports/*", 0, NULL, &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        struct port port;
        read_port(&port, ports.gl_pathv[i]);
        is_roce &= *port.interface || !*port.address;
    }
    return is_roce;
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
        const char *text = json_string_value(listener);
        char address[CONFIG_LINE_MAX_BYTES];
        union endpoint endpoint;
        snprintf(address, sizeof(address), "%.*s", (int)strcspn(text, ","), text);
        if (endpoint_parse(address + (strncmp(text, "ip:", 3) ? 0 : 3), 1, &endpoint) == 0 &&
            is_all_roce() && !is_a_gid(&endpoint))
            report(exam, VERDICT_FAILURE, "listener",
                   "in blockd.conf, use an address of an interface that `rdma link show` lists",
                   "no RDMA device has the address %s", address);
    }
}
