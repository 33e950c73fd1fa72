#include "cli/doctor/ports.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/file.h"
#include "common/macros.h"
#include "common/text.h"
#include "host/linux/sysfs.h"

bool read_gid(const char *path, struct in6_addr *gid)
{
    char text[WORD_SIZE];

    return sysfs_read("", path, text, sizeof(text)) == 0 && inet_pton(AF_INET6, text, gid) == 1 &&
           !IN6_IS_ADDR_UNSPECIFIED(gid);
}

static void take_gid(struct port *port, const char *directory, const char *path)
{
    char name[WORD_SIZE];
    struct in6_addr gid;

    if (*port->address || !read_gid(path, &gid))
        return;
    snprintf(name, sizeof(name), "gid_attrs/ndevs/%.8s", basename(path));
    sysfs_read(directory, name, port->interface, WORD_SIZE);
    /* Its GID is only the MAC address. */
    if (port->rdma.fabric == RDMA_FABRIC_IWARP)
        return;
    if (IN6_IS_ADDR_V4MAPPED(&gid))
        inet_ntop(AF_INET, &gid.s6_addr32[3], port->address, WORD_SIZE);
    else if (!IN6_IS_ADDR_LINKLOCAL(&gid) || !*port->interface)
        inet_ntop(AF_INET6, &gid, port->address, WORD_SIZE);
}

static void read_port(struct port *port, const char *directory)
{
    char pattern[PATH_MAX], state[WORD_SIZE] = "unknown", vendor[WORD_SIZE];
    AUTO(globfree) glob_t gids = {0};

    *port = (struct port){.rdma = rdma_port_at(directory)};
    snprintf(port->name, sizeof(port->name), "%s/%u", port->rdma.device, port->rdma.number);
    sysfs_read(directory, "state", state, sizeof(state));
    TEXT_SET(port->state, strchr(state, ' ') ? strchr(state, ' ') + 1 : state); /* "4: ACTIVE" */
    port->is_up = port->rdma.is_active;
    if (sysfs_read(directory, "../../device/vendor", vendor, sizeof(vendor)) == 0)
        port->vendor = strtoul(vendor, NULL, 16);
    path_join(pattern, directory, "gids/*");
    glob(pattern, 0, NULL, &gids);
    for (size_t i = 0; i < gids.gl_pathc; i++)
        take_gid(port, directory, gids.gl_pathv[i]);
}

struct ports ports_read(void)
{
    AUTO(globfree) glob_t directories = {0};
    struct ports ports = {0};

    rdma_ports_find(&directories);
    if (directories.gl_pathc)
        ports.items = calloc(directories.gl_pathc, sizeof(*ports.items));
    for (; ports.items && ports.count < directories.gl_pathc; ports.count++)
        read_port(&ports.items[ports.count], directories.gl_pathv[ports.count]);
    return ports;
}

void ports_done(struct ports *ports)
{
    free(ports->items);
}
