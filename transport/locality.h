/* Keeps memory and interrupts on the NUMA node of the RDMA card that they serve. */
#pragma once

#include <sched.h>

#include "transport/rtrs.h"

struct ibv_context;

enum {
    NO_NUMA_NODE = -1
};

/* NO_NUMA_NODE for a software device, and where the firmware does not tell. */
int device_numa_node(const struct ibv_context *device);

/* The same for the device that has the address, and NO_NUMA_NODE if none has. */
int address_numa_node(const struct rtrs_address *address);

/* Empty for NO_NUMA_NODE, and for a node that has only memory. */
cpu_set_t numa_node_cpus(int node);

/* Pages that have not been touched yet will come from that node, or from another if it is full. */
void pages_prefer_node(void *pages, size_t bytes, int node);

/* Takes turns among those of a card's `count` completion vectors whose interrupts its driver puts
 * on the CPUs `near`, or among all if there are none. */
int completion_vector_at(unsigned turn, uint32_t vendor_id, int count, const cpu_set_t *near);

/* The vector for the device's next completion queue. */
int device_next_vector(const struct ibv_context *device, uint32_t vendor_id);
