/* The two tables of NVMe over RDMA: `struct protocol` for the server below, and
 * `struct nvme_transport` for the command layer above. */
#include "transport/server/nvme_rdma/internal.h"

enum {
    SGLS_UNALIGNED = 1 /* SGLs are supported, and their data needs no alignment */
};

static void remove_queue(struct path *path)
{
    if (path->session)
        path->server->nvme.ops->remove(&path->nvme.queue, path->server->stopping);
}

static void resume_answers(struct path *path)
{
    if (!path->session)
        return;
    path->server->nvme.ops->joined(&path->nvme.queue);
    path_mark_pending(path);
}

static void check_queue(struct path *path)
{
    const struct nvme_ops *ops = path->server->nvme.ops;
    const char *reason =
        path->session && !path->dead ? ops->check(&path->nvme.queue, path->silent_ms) : NULL;

    if (reason)
        path_fail(path, reason);
}

static void abandon_requests(struct path *path)
{
    const struct nvme_ops *ops = path->server->nvme.ops;

    if (!path->session)
        return;
    for (unsigned tag = 0; tag < NVME_HANDSHAKE_SLOTS + path->nvme.banks[1].count; tag++) {
        if (slot_at(path, tag)->stage == STAGE_DELIVERED)
            ops->abandoned(&slot_at(path, tag)->request);
    }
    ops->left(&path->nvme.queue);
}

static const struct shortcoming *unfitness(const struct device_abilities *abilities,
                                           UNUSED enum rtrs_keys keys)
{
    return nvme_rdma_unfitness(abilities);
}

const struct protocol nvme_rdma_protocol = {
    .reads = true,
    .patience_ms = 1000, /* Linux before 6.1 waits 3 s for each queue */
    .unfitness = unfitness,
    .connect_requested = queue_requested,
    .accept = queue_accept,
    .reject = queue_reject,
    .decide = queue_decide,
    .closing = remove_queue,
    .release = slots_free,
    .adopted = resume_answers,
    .poll = queue_poll,
    .flush = queue_flush,
    .tick = check_queue,
    .retired = abandon_requests,
};

void nvme_rdma_configure(struct rtrs_server *server, const struct nvme_config *config)
{
    server->nvme = *config;
}

int nvme_rdma_listen(struct rtrs_server *server, const struct rtrs_address *address, bool binds)
{
    assert(server->nvme.ops);
    return listener_add(server, address, &nvme_rdma_protocol, RTRS_KEYS_PLAIN, binds);
}

static void close_queue(struct nvme_queue *queue, const char *reason)
{
    path_fail(path_of(queue), reason);
}

static void disconnect_queue(struct nvme_queue *queue, const char *reason)
{
    path_close(path_of(queue), reason);
}

static void park(struct nvme_request *request)
{
    slot_of(request)->stage = STAGE_PARKED;
    path_of(request->queue)->delivered--;
}

static void answer_handled(struct message *message)
{
    struct nvme_slot *slot = CONTAINER_OF(message, struct nvme_slot, message);

    queue_answer(&slot->request, slot->status, slot->result);
}

static void handle_now(struct message *message)
{
    struct nvme_slot *slot = CONTAINER_OF(message, struct nvme_slot, message);

    slot->result = 0;
    slot->status = slot->handle(&slot->request, &slot->result);
    mailbox_post(&path_of(slot->request.queue)->poller->mailbox, message, answer_handled);
}

static void handle_on_server(struct nvme_request *request, nvme_handler *handle)
{
    struct path *path = path_of(request->queue);
    struct nvme_slot *slot = slot_of(request);

    assert(path->session);
    slot->stage = STAGE_ON_SERVER;
    slot->handle = handle;
    mailbox_post(&path->server->mailbox, &slot->message, handle_now);
}

const struct nvme_transport nvme_rdma_transport = {
    .type = NVMF_TRTYPE_RDMA,
    .address_subtype.rdma = {NVMF_RDMA_QPTYPE_CONNECTED, NVMF_RDMA_PRTYPE_NOT_SPECIFIED,
                             .cms = NVMF_RDMA_CMS_RDMA_CM},
    .sgl_support = SGLS_UNALIGNED | NVME_CTRL_SGLS_KEYED | NVME_CTRL_SGLS_OFFSET,
    .in_capsule_bytes = NVME_IN_CAPSULE_BYTES,
    .answer = queue_answer,
    .answer_if_admitted = queue_answer_if_admitted,
    .make_private = slot_make_private,
    .park = park,
    .handle_on_server = handle_on_server,
    .close = close_queue,
    .disconnect = disconnect_queue,
};
