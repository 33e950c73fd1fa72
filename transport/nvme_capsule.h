/* What a host of NVMe over RDMA sends: the request for a connection, and command capsules. All
 * fields are little-endian. */
#pragma once

#include <assert.h>
#include <nvme/types.h>
#include <stddef.h>

enum {
    NVME_LEAST_ENTRIES = 2,
    NVME_MAX_ENTRIES = 256,
    NVME_ADMIN_ENTRIES = 32,
    NVME_MAX_IO_QUEUES = 64,
    NVME_IN_CAPSULE_BYTES = 4096,
};

/* Failures for which repeating the command is no use. */
#define NVME_REFUSED(code) (NVME_SC_DNR | (code))
#define NVME_SPECIFIC(code) (NVME_SCT_CMD_SPECIFIC << NVME_SCT_SHIFT | (code))

struct nvme_sgl {
    uint64_t address; /* or the offset within the capsule's data */
    union {
        uint32_t bytes;
        struct __attribute__((packed)) {
            uint8_t keyed_bytes[3];
            uint32_t key;
            uint8_t type;
        };
    };
};

struct nvme_sqe {
    uint8_t opcode, flags;
    uint16_t id;
    union {
        uint32_t nsid;
        uint8_t fabrics_type;
    };
    uint32_t cdw2, cdw3;
    uint64_t metadata;
    struct nvme_sgl sgl;
    uint32_t cdw10, cdw11, cdw12, cdw13, cdw14, cdw15;
};

struct nvme_cqe {
    uint64_t result;
    uint16_t queue_head, queue_id, id;
    uint16_t status; /* shifted by the phase bit, which fabrics do not use */
};

static_assert(sizeof(struct nvme_sqe) == 64 && sizeof(struct nvme_cqe) == 16, "the wire's sizes");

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
uint16_t nvme_capsule_read(const struct nvme_sqe *sqe, uint32_t in_capsule_bytes,
                           uint32_t max_bytes, struct nvme_transfer *transfer);

enum nvme_rejection {
    NVME_REJECT_LENGTH = 1,
    NVME_REJECT_FORMAT = 2,
    NVME_REJECT_QUEUE_ID = 3,
    NVME_REJECT_SEND_SIZE = 4,
    NVME_REJECT_RECEIVE_SIZE = 5,
    NVME_REJECT_NO_RESOURCES = 6,
};

enum {
    NVME_CM_DATA_BYTES = 32
};

/* Reads the private data of a connection request. Returns 0 or the reason to reject it for. */
enum nvme_rejection nvme_capsule_read_request(const void *data, size_t bytes, uint16_t *queue_id,
                                              uint16_t *entries);
