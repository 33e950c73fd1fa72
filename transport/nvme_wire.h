/* NVMe's commands and completions, which are the same on every transport. All fields are
 * little-endian. */
#pragma once

#include <assert.h>
#include <nvme/types.h>
#include <stddef.h>

enum {
    NVME_LEAST_ENTRIES = 2,
    NVME_MAX_ENTRIES = 256,
    NVME_ADMIN_ENTRIES = 32,
    NVME_MAX_IO_QUEUES = 64,
};

/* A status with Do Not Retry set. */
#define NVME_REFUSED(code) (NVME_SC_DNR | (code))
/* A status of the command-specific type. */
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
