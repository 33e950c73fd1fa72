#include "model/protocol.h"

#include "model/nvme_names.h"

enum {
    KERNEL_ONLY = PROTOCOL_NEEDS_HOST | PROTOCOL_SHARES_SESSIONS | PROTOCOL_HAS_CREDENTIALS |
                  PROTOCOL_HAS_QUEUES,
    KERNEL_OVER_RDMA = KERNEL_ONLY | PROTOCOL_USES_RDMA,
};

const char *const protocol_names[PROTOCOL_COUNT + 1] = {
    [PROTOCOL_RNBD] = "rnbd",
    [PROTOCOL_NVME_RDMA] = NVME_PROTOCOL_NAME,
    [PROTOCOL_NVME_TCP] = NVME_TCP_PROTOCOL_NAME,
    [PROTOCOL_NBD] = "nbd",
};

static const struct {
    enum listener_kind listeners;
    unsigned traits;
} protocols[PROTOCOL_COUNT] = {
    [PROTOCOL_RNBD] = {LISTENERS_RDMA, KERNEL_OVER_RDMA | PROTOCOL_FUSES_READS},
    [PROTOCOL_NVME_RDMA] = {LISTENERS_NVME, KERNEL_OVER_RDMA | PROTOCOL_IS_NVME},
    [PROTOCOL_NVME_TCP] = {LISTENERS_NVME_TCP, KERNEL_ONLY | PROTOCOL_IS_NVME},
    [PROTOCOL_NBD] = {LISTENERS_NBD, 0},
};

bool protocol_has(enum protocol protocol, enum protocol_trait trait)
{
    return protocols[protocol].traits & trait;
}

unsigned protocols_with(enum protocol_trait trait)
{
    unsigned set = 0;

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++)
        set |= (unsigned)protocol_has(each, trait) << each;
    return set;
}

enum listener_kind protocol_listeners(enum protocol protocol)
{
    return protocols[protocol].listeners;
}
