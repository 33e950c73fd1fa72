#include "host/linux/tlshd.h"

#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* /proc shows only these of a socket's groups. The kernel's built-in families, which the
     * handshakes belong to, are numbered first. */
    SHOWN_GROUPS = 32,
};

/* Negative if the kernel has no handshakes. */
static int find_group(void)
{
    struct nl_sock *socket = nl_socket_alloc();
    int group = socket && genl_connect(socket) == 0
                    ? genl_ctrl_resolve_grp(socket, "handshake", "tlshd")
                    : -1;

    nl_socket_free(socket);
    return group;
}

/* A row begins with a socket's address, protocol, port and groups. */
static bool is_member(char *row, int group)
{
    strtoull(row, &row, 16);
    unsigned long protocol = strtoul(row, &row, 10);
    strtoul(row, &row, 10);
    return protocol == NETLINK_GENERIC && strtoul(row, NULL, 16) >> (group - 1) & 1;
}

/* This is the kernel's own test. Unlike a search for the process, it works in a container. */
bool tlshd_is_running(void)
{
    int group = find_group();
    FILE *sockets = group > 0 && group <= SHOWN_GROUPS ? fopen("/proc/net/netlink", "re") : NULL;
    bool is_found = false;
    char row[256];

    if (!sockets)
        return false;
    while (!is_found && fgets(row, sizeof(row), sockets))
        is_found = is_member(row, group);
    fclose(sockets);
    return is_found;
}
