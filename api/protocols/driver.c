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
