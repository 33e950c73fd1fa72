/* This machine's RDMA ports, as sysfs shows them. */
#pragma once

#include <glob.h>
#include <stdbool.h>
#include <stdint.h>

#define RDMA_DEVICE_DIRECTORY "/sys/class/infiniband"

enum rdma_fabric {
    RDMA_FABRIC_ROCE,
    RDMA_FABRIC_INFINIBAND,
    RDMA_FABRIC_IWARP,
};

struct rdma_port {
    char device[64];
    unsigned number;
    enum rdma_fabric fabric;
    bool is_active;
};

/* Lists the directory of each port. Free the list with globfree(), even if it is empty. */
void rdma_ports_find(glob_t *directories);

/* Takes a directory from that list. */
struct rdma_port rdma_port_at(const char *directory);

bool rdma_has_active_port(void);

/* Gives a number that changes when a device comes or goes, even if it comes back under the same
 * name. It does not block. */
uint64_t rdma_devices_fingerprint(void);
