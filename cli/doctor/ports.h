/* What doctor's checks need to know about each RDMA port. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "common/pci_vendors.h"
#include "host/linux/rdma_ports.h"

#define NET_DIRECTORY "/sys/class/net"

enum {
    WORD_SIZE = 64,
    FIX_SIZE = 512,
};

struct port {
    struct rdma_port rdma;
    char name[2 * WORD_SIZE];  /* DEVICE/NUMBER */
    char state[WORD_SIZE];     /* such as ACTIVE */
    char interface[WORD_SIZE]; /* empty for InfiniBand */
    char address[WORD_SIZE];   /* one that other machines can reach, or empty */
    unsigned vendor;
    bool is_up;
};

struct ports {
    struct port *items;
    size_t count;
};

struct ports ports_read(void);
void ports_done(struct ports *ports);

// NOLINTBEGIN(bugprone-macro-parentheses): `port` is declared here
#define for_each_port(port, ports)                                                                 \
    for (const struct port *port = (ports).items; port && port < (ports).items + (ports).count;    \
         port++)
// NOLINTEND(bugprone-macro-parentheses)

/* Reads a file of a port's `gids`. False for an unused entry. */
bool read_gid(const char *path, struct in6_addr *gid);
