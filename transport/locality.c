#include "transport/locality.h"

#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <stdatomic.h>

#include "common/file.h"
#include "common/lock.h"
#include "common/pci_vendors.h"
#include "transport/verbs.h"

enum {
    MAX_NUMA_NODES = 1024, /* Linux's own limit */
    TURN_COUNTERS = 16,
};

int device_numa_node(const struct ibv_context *device)
{
    char path[PATH_MAX], text[16];

    if (path_join(path, device->device->ibdev_path, "device/numa_node") < 0 ||
        read_small_file(path, text, sizeof(text)) <= 0)
        return NO_NUMA_NODE;
    long node = strtol(text, NULL, 10);
    return node >= 0 && node < MAX_NUMA_NODES ? node : NO_NUMA_NODE;
}

int address_numa_node(const struct rtrs_address *address)
{
    struct rdma_cm_id *id = address_bind_any_port(address);
    int node = id ? device_numa_node(id->verbs) : NO_NUMA_NODE;

    cm_id_free(id);
    return node;
}

cpu_set_t numa_node_cpus(int node)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* libnuma fills a cache without one */
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    if (node == NO_NUMA_NODE)
        return cpus;
    LOCKED(&lock);
    struct bitmask *mask = numa_allocate_cpumask();
    if (numa_node_to_cpus(node, mask) == 0)
        copy_bitmask_to_bitmask(mask, &(struct bitmask){CPU_SETSIZE, (unsigned long *)&cpus});
    numa_free_cpumask(mask);
    return cpus;
}

/* It is only a wish, so a refusal, as from a container's filter of system calls, does no harm.
 * numa_tonode_memory() would bind the pages, and so fail when the node is full. */
void pages_prefer_node(void *pages, size_t bytes, int node)
{
    unsigned long nodes[MAX_NUMA_NODES / LONG_BIT] = {0};

    if (node == NO_NUMA_NODE)
        return;
    nodes[node / LONG_BIT] = 1UL << node % LONG_BIT;
    mbind(pages, bytes, MPOL_PREFERRED, nodes, MAX_NUMA_NODES + 1, 0);
}

/* Verbs do not tell where a vector's interrupt is, so this goes by the drivers of Linux 6.12. mlx5
 * numbers its vectors by cpumask_local_spread(), which takes the card's node first. irdma asks for
 * vector N to be on CPU N. bnxt_re ignores the choice, and takes turns by itself. */
static bool is_near(int vector, uint32_t vendor_id, const cpu_set_t *near)
{
    return vendor_id == VENDOR_INTEL ? CPU_ISSET(vector, near) : vector < CPU_COUNT(near);
}

int completion_vector_at(unsigned turn, uint32_t vendor_id, int count, const cpu_set_t *near)
{
    int vectors[CPU_SETSIZE];
    unsigned found = 0;

    for (int vector = 0; vector < MIN(count, CPU_SETSIZE); vector++) {
        if (is_near(vector, vendor_id, near))
            vectors[found++] = vector;
    }
    return found ? vectors[turn % found] : (int)(turn % MAX(count, 1));
}

/* Each node has its own turns. With one counter, two cards that get their paths alternately would
 * each use only half of their node's CPUs. */
int device_next_vector(const struct ibv_context *device, uint32_t vendor_id)
{
    static atomic_uint turns[TURN_COUNTERS];
    int node = device_numa_node(device);
    cpu_set_t near = numa_node_cpus(node);

    return completion_vector_at(turns[(unsigned)node % TURN_COUNTERS]++, vendor_id,
                                device->num_comp_vectors, &near);
}
