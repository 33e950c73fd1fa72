/* Completions: commands and their data that arrive, and answers that have been sent. */
#include <string.h>

#include "transport/server/chain.h"
#include "transport/server/nvme_rdma/internal.h"

static void deliver(struct path *path, struct nvme_slot *slot)
{
    slot->request.data = slot->buffer;
    slot->stage = STAGE_DELIVERED;
    path->delivered++;
    path->server->nvme.ops->request(&slot->request);
}

static void start(struct path *path, struct nvme_slot *slot)
{
    if (slot->transfer.kind == NVME_FROM_HOST)
        queue_enqueue(path, slot, STAGE_FETCHING);
    else
        deliver(path, slot);
}

static void hand_out_buffers(struct path *path)
{
    struct nvme_state *state = &path->nvme;

    while (state->large_buffer_count && !list_is_empty(&state->awaiting_buffer) && !path->dead) {
        struct nvme_slot *slot = list_first(&state->awaiting_buffer, struct nvme_slot, link);
        list_remove(&slot->link);
        slot->buffer = state->large_buffers[--state->large_buffer_count];
        start(path, slot);
    }
}

static void command_arrived(struct path *path, struct nvme_slot *slot, uint32_t bytes)
{
    struct nvme_state *state = &path->nvme;
    struct nvme_transfer *transfer = &slot->transfer;

    if (bytes < sizeof(struct nvme_sqe)) {
        path_fail(path, "a capsule is too short for a command");
        return;
    }
    state->head = state->head + 1 < state->queue.entries ? state->head + 1 : 0;
    slot->request.sqe = slot->messages->sqe;
    slot->status = nvme_capsule_read(NVMF_TRTYPE_RDMA, &slot->request.sqe,
                                     bytes - sizeof(struct nvme_sqe), state->max_bytes, transfer);
    if (slot->status) {
        slot->result = 0;
        queue_enqueue(path, slot, STAGE_ANSWERED);
        return;
    }
    slot->request.data_bytes = transfer->bytes;
    if (transfer->kind == NVME_IN_CAPSULE && transfer->address)
        memmove(slot->page, (char *)slot->page + transfer->address, transfer->bytes);
    if (transfer->bytes <= slot->page_bytes) {
        start(path, slot);
        return;
    }
    list_append(&state->awaiting_buffer, &slot->link);
    hand_out_buffers(path);
}

static void recycle_answered(struct path *path, uint16_t completed)
{
    struct nvme_state *state = &path->nvme;

    list_for_each (struct nvme_slot, slot, &state->sending, link) {
        if ((int16_t)(completed - slot->position) < 0)
            break;
        list_remove(&slot->link);
        state->sending_count--;
        if (slot_has_large_buffer(slot))
            state->large_buffers[state->large_buffer_count++] = slot->buffer;
        if (slot_post_receive(path, slot) < 0)
            path_fail(path, "its queues failed");
    }
    hand_out_buffers(path);
}

static void handle_completion(struct path *path, const struct ibv_wc *completion)
{
    union work_id work = {completion->wr_id};

    if (completion->status != IBV_WC_SUCCESS) {
        path_fail(path, ibv_wc_status_str(completion->status));
    } else if (work.kind == WORK_OWN_RECEIVE) {
        path->heard = true;
        if (completion->opcode != IBV_WC_RECV)
            path_fail(path, "the host wrote where a capsule was due");
        else if (!path->is_finishing)
            command_arrived(path, slot_at(path, work.tag), completion->byte_len);
    } else if (work.kind != WORK_UNSIGNALLED) {
        connection_note_sent(&path->connections[0], work);
        if (work.kind == WORK_FETCH)
            deliver(path, slot_at(path, work.tag));
        recycle_answered(path, work.position);
    }
}

FLATTENED int queue_poll(struct path *path)
{
    struct ibv_wc completions[VERBS_POLL_BATCH];
    int count = path->dead ? 0 : ibv_poll_cq(path->completions.cq, VERBS_POLL_BATCH, completions);

    if (count == 0)
        return 0;
    for (int i = 0; i < count && !path->dead; i++)
        handle_completion(path, &completions[i]);
    if (count < 0)
        path_fail(path, "its queues failed");
    path->empty_polls = 0;
    path->poller->progressed = true;
    return MAX(count, 0);
}
