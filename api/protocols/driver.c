#include "api/protocols/driver.h"

const struct protocol_driver *protocol_driver(enum protocol protocol)
{
    static const struct protocol_driver *const drivers[PROTOCOL_COUNT] = {
        [PROTOCOL_RNBD] = &rnbd_driver,
        [PROTOCOL_NVME_RDMA] = &nvme_rdma_driver,
        [PROTOCOL_NVME_TCP] = &nvme_tcp_driver,
        [PROTOCOL_NBD] = &nbd_driver,
    };

    return drivers[protocol];
}

int protocol_require_served(struct problem *problem, const struct storage_node *node,
                            enum protocol protocol)
{
    if (node_serves(node, protocol))
        return 0;
    int r = protocol_driver(protocol)->refuse_unserved(problem);
    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        if (node_serves(node, each))
            error_format(&problem->detail, "%s It does serve the protocol '%s'.",
                         problem->detail.text, protocol_names[each]);
    }
    return r;
}
