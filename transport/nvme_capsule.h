/* Parses what an NVMe host sends: the data pointers of its commands and, over RDMA, its request for
 * a connection. */
#pragma once

#include <stdbool.h>

#include "transport/nvme_wire.h"

enum {
    NVME_IN_CAPSULE_BYTES = 4096, /* over RDMA */
    NVME_CM_DATA_BYTES = 32,
};

enum nvme_transfer_kind {
    NVME_NO_DATA,
    NVME_IN_CAPSULE,
    NVME_FROM_HOST,
    NVME_TO_HOST,
};

struct nvme_transfer {
    enum nvme_transfer_kind kind;
    uint32_t bytes, key;
    uint64_t address; /* as in the SGL */
    bool invalidates;
};

/* Checks a command's flags and its data pointer, given how much data came with it. Returns 0 or the
 * status to answer with. */
uint16_t nvme_capsule_read(enum nvmf_trtype transport, const struct nvme_sqe *sqe,
                           uint32_t in_capsule_bytes, uint32_t max_bytes,
                           struct nvme_transfer *transfer);

enum nvme_rejection {
    NVME_REJECT_LENGTH = 1,
    NVME_REJECT_FORMAT = 2,
    NVME_REJECT_QUEUE_ID = 3,
    NVME_REJECT_SEND_SIZE = 4,
    NVME_REJECT_RECEIVE_SIZE = 5,
    NVME_REJECT_NO_RESOURCES = 6,
};

/* Reads the private data of a connection request. Returns 0 or the reason to reject it for. */
enum nvme_rejection nvme_capsule_read_request(const void *data, size_t bytes, uint16_t *queue_id,
                                              uint16_t *entries);
