/* The listeners for NVMe over RDMA, which join NVMe's front end to the RDMA server. */
#include "blockd/control/admit/nvme_admission.h"
#include "blockd/control/admit/nvme_queue_grants.h"
#include "blockd/control/listen_rdma.h"
#include "blockd/control/protocols.h"
#include "common/log.h"
#include "transport/nvme_rdma.h"

static int add_listener(struct node *node, const struct listener_config *listener, bool binds)
{
    return nvme_rdma_listen(node->transport, &listener->address, binds);
}

static int open_listeners(struct node *node, struct error *error)
{
    const struct nvme_config config = subsystem_config(node, NVME_OVER_RDMA);

    nvme_rdma_configure(node->transport, &config);
    return rdma_open_listeners(node, FABRIC_NVME, add_listener, error);
}

static size_t log_listeners(const struct node *node)
{
    const struct options *options = node->options;
    char text[RTRS_ADDRESS_TEXT_SIZE];

    for (size_t i = 0; i < options->listener_counts[FABRIC_NVME]; i++) {
        const struct rtrs_address *address = &options->listeners[FABRIC_NVME][i].address;
        if (node->advertised[FABRIC_NVME].is_unfit[i])
            continue;
        log_info("serving NVMe on %s, port %u", nvme_address_format(text, address),
                 rtrs_address_port(address));
    }
    return options->listener_counts[FABRIC_NVME];
}

static int describe(struct node *node, json_t *addresses)
{
    const struct advertised *advertised = &node->advertised[FABRIC_NVME];
    char text[RTRS_ADDRESS_TEXT_SIZE];
    int failed = 0;
    NODE_LOCKED(node);

    for (size_t i = 0; i < advertised->count; i++) {
        const struct rtrs_address *address = &advertised->paths[i].address;
        json_t *object = queues_describe_path(node->options, nvme_address_format(text, address),
                                              rtrs_address_port(address), !advertised->is_down[i]);
        failed |= json_array_append_new(addresses, object);
    }
    return failed;
}

const struct listener_protocol nvme_rdma_listeners = {
    .status_field = "nvme",
    .listen = open_listeners,
    .log_listeners = log_listeners,
    .describe = describe,
};
