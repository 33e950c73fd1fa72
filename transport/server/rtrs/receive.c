/* Completions: requests and heartbeats that arrive, and sends that have completed. */
#include "transport/request.h"
#include "transport/server/chain.h"
#include "transport/server/rtrs/internal.h"

/* `id` says which queue they go to. Requests arrive as RDMA writes, so their receives need no
 * buffer. But Broadcom's library makes a malformed entry of a shared receive that has none. */
static int post_receive_batch(struct path *path, union work_id id, unsigned count)
{
    struct ibv_sge buffer = {(uintptr_t)&path_messages(path)->never_read, 1, path->messages->lkey};
    struct ibv_recv_wr receives[VERBS_POLL_BATCH], *rejected;

    for (unsigned i = 0; i < count; i++)
        receives[i] = (struct ibv_recv_wr){id.value, &receives[i + 1], &buffer, 1};
    receives[count - 1].next = NULL;
    if (path->srq && id.kind == WORK_SHARED_RECEIVE)
        return ibv_post_srq_recv(path->srq, receives, &rejected);
    return ibv_post_recv(path->connections[id.connection].qp, receives, &rejected);
}

static int fill_queue(struct path *path, union work_id id)
{
    unsigned count = receives_per_queue(path);

    for (unsigned posted = 0; posted < count; posted += VERBS_POLL_BATCH) {
        if (post_receive_batch(path, id, MIN(count - posted, VERBS_POLL_BATCH)))
            return -EIO;
    }
    return 0;
}

int path_fill_receive_queues(struct path *path)
{
    int r = path->srq ? fill_queue(path, (union work_id){.kind = WORK_SHARED_RECEIVE}) : 0;

    for (unsigned i = 0; r == 0 && i < connections_with_own_receives(path); i++)
        r = fill_queue(path, (union work_id){.kind = WORK_OWN_RECEIVE, .connection = i});
    return r;
}

/* Receives that have been taken from one queue in a row, and are replaced in one call. */
struct taken {
    union work_id id;
    unsigned count;
};

static void replace_taken(struct path *path, struct taken *taken)
{
    if (taken->count && !path->dead && post_receive_batch(path, taken->id, taken->count))
        path_fail(path, "its queues failed");
    taken->count = 0;
}

static void note_taken(struct path *path, struct taken *taken, union work_id id)
{
    if (id.value != taken->id.value)
        replace_taken(path, taken);
    taken->id = id;
    taken->count++;
}

static void deliver(struct path *path, struct slot *slot)
{
    struct parsed_request parsed;
    const char *fault =
        request_parse(slot->request.data, path->rtrs.chunk_bytes, path->rtrs.geometry.max_io_bytes,
                      slot->header_offset, &parsed);

    if (fault) {
        path_fail(path, fault);
        return;
    }
    slot->request.kind = parsed.kind;
    slot->request.data_bytes = parsed.data_bytes;
    slot->buffer_address = parsed.buffer_address;
    slot->buffer_key = parsed.buffer_key;
    slot->invalidate = parsed.invalidate && !path->rtrs.fuses_reads;
    if (slot->invalidate && !path->abilities->invalidates) {
        path_fail(path, "the client does not use fused reads, and our device cannot invalidate "
                        "its keys; use NVMe, or upgrade rdma-core");
        return;
    }
    slot->state = SLOT_DELIVERED;
    path->delivered++;

    if (path->refusal)
        rtrs_answer(&slot->request, path->refusal);
    else
        path->server->config.ops->request(path->session->user, &slot->request, parsed.message,
                                          parsed.message_bytes);
}

static void request_arrived(struct path *path, uint32_t payload, uint32_t qp_number)
{
    uint32_t tag = payload >> path->rtrs.offset_bits;
    struct connection *connection = path_find_connection(path, qp_number);

    if (!connection || tag >= path->rtrs.geometry.queue_depth) {
        path_fail(path, "a request names a chunk that does not exist");
        return;
    }
    struct slot *slot = &path->rtrs.slots[tag];
    if (slot->state != SLOT_IDLE) {
        path_fail(path, "a request names a chunk that is in use");
        return;
    }
    slot->connection = connection;
    slot->header_offset = low_bits(payload, path->rtrs.offset_bits);
    if (slot->window)
        slot_enqueue(slot, SLOT_ARRIVED);
    else
        deliver(path, slot);
}

static void received(struct path *path, const struct ibv_wc *completion)
{
    if (completion->opcode != IBV_WC_RECV_RDMA_WITH_IMM) {
        path_fail(path, "the client sent a message where a request was due");
        return;
    }
    path->heard = true;
    switch (immediate_type(completion->imm_data)) {
    case IMMEDIATE_REQUEST:
        if (!path->is_finishing)
            request_arrived(path, immediate_payload(completion->imm_data), completion->qp_num);
        break;
    case IMMEDIATE_HEARTBEAT:
        path->rtrs.heartbeat_ack_due = true;
        connection_mark_pending(&path->connections[0]);
        break;
    case IMMEDIATE_HEARTBEAT_ACK:
        break;
    default:
        path_fail(path, "the client sent an immediate of an unknown type");
    }
}

static void sent(struct path *path, union work_id work)
{
    connection_note_sent(&path->connections[work.connection], work);
    if (work.kind == WORK_REVOKE)
        deliver(path, &path->rtrs.slots[work.tag]);
}

FLATTENED int path_poll(struct path *path)
{
    struct ibv_wc completions[VERBS_POLL_BATCH];
    struct taken taken = {0};
    int count = path->dead ? 0 : ibv_poll_cq(path->completions.cq, VERBS_POLL_BATCH, completions);

    if (count == 0)
        return 0;
    for (int i = 0; i < count && !path->dead; i++) {
        union work_id work = {completions[i].wr_id};

        if (completions[i].status != IBV_WC_SUCCESS) {
            path_fail(path, ibv_wc_status_str(completions[i].status));
        } else if (work.kind == WORK_OWN_RECEIVE || work.kind == WORK_SHARED_RECEIVE) {
            note_taken(path, &taken, work);
            received(path, &completions[i]);
        } else if (work.kind != WORK_UNSIGNALLED) {
            sent(path, work);
        }
    }
    if (count < 0)
        path_fail(path, "its queues failed");
    replace_taken(path, &taken);
    path->empty_polls = 0;
    path->poller->progressed = true;
    return MAX(count, 0);
}
