/* What a path keeps when it is an NVMe queue. */
#pragma once

#include "common/list.h"
#include "common/os/pages.h"
#include "transport/nvme_capsule.h"
#include "transport/nvme_rdma.h"

enum {
    NVME_HANDSHAKE_SLOTS = 2, /* a keep-alive may come beside another command */
    NVME_HANDSHAKE_BYTES = NVME_HANDSHAKE_SLOTS * NVME_HANDSHAKE_DATA_BYTES + PAGE_BYTES,
    NVME_MAX_LARGE_BUFFERS = 32,
};

/* Slots that share a memory region. */
struct nvme_bank {
    struct nvme_slot *slots;
    void *request_states;
    unsigned count;
    /* If the host can write to the region, as many bytes that it cannot reach. They take memory
     * only once they are used. */
    char *spare;
    size_t spare_bytes;
};

struct nvme_state {
    struct nvme_queue queue;
    /* The first bank lies in the path's `messages`. The second lies in its `chunks`, and is added
     * on admission. */
    struct nvme_bank banks[2];
    uint32_t max_bytes;

    /* Owned by the server thread. */
    struct nvme_slot *awaiting_admission; /* the slot whose answer is held back until then */

    /* Owned by whichever thread holds the path. */
    void *large_buffers[NVME_MAX_LARGE_BUFFERS]; /* the free ones */
    unsigned large_buffer_count;
    struct list awaiting_buffer; /* slots that wait for a large buffer */
    struct list sending;         /* slots whose answers have been posted, oldest first */
    unsigned sending_count;
    unsigned unsignalled_answers;
    uint16_t head; /* of the host's submission queue */
    bool has_new_write_answers;
};

/* What a queue pins without being admitted. */
uint64_t nvme_rdma_unauthenticated_bytes(unsigned entries);
