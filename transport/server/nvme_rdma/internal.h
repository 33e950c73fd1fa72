/* The server's side of NVMe over RDMA. */
#pragma once

#include "transport/server/internal.h"

enum nvme_stage {
    STAGE_IDLE,      /* posted as a receive, or waiting for a buffer */
    STAGE_FETCHING,  /* queued to have its data read from the host, or waiting for that */
    STAGE_DELIVERED, /* with the command layer */
    STAGE_PARKED,
    STAGE_ON_SERVER,
    STAGE_ANSWERED, /* queued to be sent, or being sent */
};

/* The registered memory of one slot, beside its page. */
struct nvme_messages {
    struct nvme_sqe sqe;
    struct nvme_cqe cqe;
};

/* A receive, and the command that arrives in it. The receive is posted again only once the answer's
 * send has completed, since the answer is sent from the slot's memory. */
struct nvme_slot {
    struct nvme_request request;
    struct list link;
    struct nvme_transfer transfer;
    enum nvme_stage stage;
    uint16_t tag;
    uint16_t status;
    uint16_t position; /* of its answer in the send queue */
    uint64_t result;

    struct ibv_mr *region;
    struct nvme_messages *messages;
    void *page; /* for data in the capsule, and for any other transfer that fits */
    uint32_t page_bytes;
    void *buffer; /* what the device transfers: the page, or a large buffer */

    struct message message;
    nvme_handler *handle;
};

static inline struct path *path_of(const struct nvme_queue *queue)
{
    return CONTAINER_OF(queue, struct path, nvme.queue);
}

static inline struct nvme_slot *slot_of(struct nvme_request *request)
{
    return CONTAINER_OF(request, struct nvme_slot, request);
}

static inline struct nvme_slot *slot_at(const struct path *path, unsigned tag)
{
    return tag < NVME_HANDSHAKE_SLOTS ? &path->nvme.banks[0].slots[tag]
                                      : &path->nvme.banks[1].slots[tag - NVME_HANDSHAKE_SLOTS];
}

static inline bool slot_has_large_buffer(const struct nvme_slot *slot)
{
    return slot->buffer != slot->page;
}

/* Twice the host's entries, so that the host still finds enough receives while earlier answers are
 * being sent. */
static inline unsigned slots_of_admitted(unsigned entries)
{
    return 2 * entries;
}

/* On iWARP, the answer to a READ is written with our key. So the host learns that key, and can
 * change the region at any time. */
static inline unsigned slots_access(const struct path *path)
{
    return IBV_ACCESS_LOCAL_WRITE | (path->abilities->is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
}

/* slots.c. Adding slots also posts their receives. */
int slots_add_for_handshake(struct path *path);
int slots_add_for_session(struct path *path, uint32_t max_io_bytes);
void slots_free(struct path *path);
int slot_post_receive(struct path *path, struct nvme_slot *slot);
void slot_make_private(struct nvme_request *request);

/* accept.c and admit.c */
void queue_requested(struct rtrs_server *server, const struct cm_event *event);
int queue_accept(struct connection *connection);
void queue_reject(struct rdma_cm_id *id, int status);
void queue_decide(struct path *path);
void queue_answer_if_admitted(struct nvme_request *request, uint64_t result);

/* protocol.c */
extern const struct nvme_transport nvme_rdma_transport;

/* receive.c */
int queue_poll(struct path *path);

/* send.c */
void queue_enqueue(struct path *path, struct nvme_slot *slot, enum nvme_stage stage);
void queue_answer(struct nvme_request *request, uint16_t status, uint64_t result);
void queue_flush(struct path *path);
