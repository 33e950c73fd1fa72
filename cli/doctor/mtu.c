/* Checks the size of RDMA packets. */
#include <infiniband/verbs.h>

#include "cli/doctor/checks.h"
#include "common/file.h"
#include "common/text.h"
#include "host/linux/sysfs.h"

enum {
    LARGEST_PAYLOAD = 4096,
    SMALLEST_PAYLOAD = 256,
    ROCE_HEADER_BYTES = 96, /* what the kernel takes off an interface's MTU */
    FULL_SPEED_MTU = 4200,
};

/* sysfs does not show it. Returns 0 if libibverbs cannot open the device. */
static unsigned query_active_mtu(const struct rdma_port *port)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;
    struct ibv_port_attr attributes;
    unsigned bytes = 0;

    if (!devices)
        return 0;
    for (size_t i = 0; devices[i] && !context; i++) {
        if (text_equals(ibv_get_device_name(devices[i]), port->device))
            context = ibv_open_device(devices[i]);
    }
    if (context && ibv_query_port(context, port->number, &attributes) == 0)
        bytes = 128u << attributes.active_mtu;
    if (context)
        ibv_close_device(context);
    ibv_free_device_list(devices);
    return bytes;
}

/* The two checks of a port return the payload of its packets, or 0 if that is unknown. */
static unsigned check_infiniband(struct examination *exam, const struct port *port)
{
    unsigned bytes = query_active_mtu(&port->rdma);

    if (!bytes)
        report(exam, VERDICT_WARNING, "mtu", "install ibverbs-providers, and load ib_uverbs",
               "cannot ask %s for its MTU", port->name);
    else if (bytes < LARGEST_PAYLOAD)
        report(exam, VERDICT_WARNING, "mtu",
               "allow an MTU of 4096 on the switch's port; the subnet manager takes the smaller "
               "limit of a link's two ends",
               "%s has an active MTU of %u, so a block of 4 KiB takes several packets", port->name,
               bytes);
    else
        report(exam, VERDICT_OK, "mtu", NULL, "%s has an active MTU of %u", port->name, bytes);
    return bytes;
}

static unsigned check_ethernet(struct examination *exam, const struct port *port)
{
    char directory[PATH_MAX], text[WORD_SIZE], fix[FIX_SIZE];
    unsigned bytes = LARGEST_PAYLOAD;

    if (!*port->interface || path_join(directory, NET_DIRECTORY, port->interface) < 0 ||
        sysfs_read(directory, "mtu", text, sizeof(text)) < 0)
        return 0;
    unsigned long mtu = strtoul(text, NULL, 10);
    snprintf(fix, sizeof(fix),
             "ip link set %s mtu 9000, and the same on every switch and machine of the fabric",
             port->interface);
    if (mtu >= FULL_SPEED_MTU)
        report(exam, VERDICT_OK, "mtu", NULL, "%s has an MTU of %lu", port->interface, mtu);
    else
        report(exam, VERDICT_WARNING, "mtu", fix,
               "%s has an MTU of %lu, so a block of 4 KiB takes several packets", port->interface,
               mtu);
    while (bytes > SMALLEST_PAYLOAD && bytes + ROCE_HEADER_BYTES > mtu)
        bytes /= 2;
    return bytes;
}

void check_mtus(struct examination *exam, const struct ports *ports)
{
    const struct port *smallest = NULL, *largest = NULL;
    unsigned least = UINT_MAX, most = 0;

    for_each_port (port, *ports) {
        unsigned bytes = 0;
        if (port->rdma.fabric != RDMA_FABRIC_INFINIBAND)
            bytes = check_ethernet(exam, port);
        else if (port->is_up)
            bytes = check_infiniband(exam, port);
        /* Only RoCE's two ends do not agree on a size by themselves: the host dictates it. */
        if (!bytes || !port->is_up || port->rdma.fabric != RDMA_FABRIC_ROCE)
            continue;
        if (bytes < least) {
            least = bytes;
            smallest = port;
        }
        if (bytes > most) {
            most = bytes;
            largest = port;
        }
    }
    if (least < most)
        report(exam, VERDICT_WARNING, "mtu",
               "give all ports that carry volumes the same MTU, on the servers and on the hosts",
               "the ports disagree: %s carries %u bytes in a packet and %s only %u, and a path "
               "fails if the host's end has the larger size",
               largest->name, most, smallest->name, least);
}
