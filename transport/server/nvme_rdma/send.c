/* Everything that a queue posts: answers, and reads of the host's data. */
#include <string.h>

#include "transport/server/chain.h"
#include "transport/server/nvme_rdma/internal.h"

void queue_enqueue(struct path *path, struct nvme_slot *slot, enum nvme_stage stage)
{
    slot->stage = stage;
    list_append(&path->connections[0].queue, &slot->link);
    connection_mark_pending(&path->connections[0]);
}

void queue_answer(struct nvme_request *request, uint16_t status, uint64_t result)
{
    struct path *path = path_of(request->queue);
    struct nvme_slot *slot = slot_of(request);

    assert(slot->stage >= STAGE_DELIVERED && slot->stage < STAGE_ANSWERED);
    path->delivered -= slot->stage != STAGE_PARKED;
    path->nvme.has_new_write_answers |= request->queue->id && slot->transfer.kind != NVME_TO_HOST;
    slot->status = status;
    slot->result = result;
    queue_enqueue(path, slot, STAGE_ANSWERED);
}

static void add_transfer(struct chain *chain, const struct path *path, const struct nvme_slot *slot,
                         enum ibv_wr_opcode opcode)
{
    const struct ibv_mr *region = slot_has_large_buffer(slot) ? path->chunks : slot->region;
    struct ibv_send_wr *work = chain_add(chain, opcode, region, slot->buffer, slot->transfer.bytes);

    work->wr.rdma.remote_addr = slot->transfer.address;
    work->wr.rdma.rkey = slot->transfer.key;
}

static void add_answer(struct chain *chain, struct path *path, struct nvme_slot *slot)
{
    struct nvme_state *state = &path->nvme;
    struct nvme_cqe *cqe = &slot->messages->cqe;
    /* After a plain SEND, the host invalidates its key by itself. */
    bool invalidates = slot->transfer.invalidates && path->abilities->invalidates;

    if (slot->transfer.kind == NVME_TO_HOST && !slot->status) {
        if (slot->request.data != slot->buffer)
            memcpy(slot->buffer, slot->request.data, slot->transfer.bytes);
        add_transfer(chain, path, slot, IBV_WR_RDMA_WRITE);
    }
    *cqe = (struct nvme_cqe){htole64(slot->result), htole16(state->head), htole16(state->queue.id),
                             slot->request.sqe.id, htole16(slot->status << 1)};
    struct ibv_send_wr *work = chain_add(chain, invalidates ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND,
                                         slot->region, cqe, sizeof(*cqe));
    work->invalidate_rkey = slot->transfer.key;
    work->send_flags = chain->connection->max_inline_bytes >= sizeof(*cqe) ? IBV_SEND_INLINE : 0;

    slot->position = chain_position(chain);
    list_append(&state->sending, &slot->link);
    state->sending_count++;
    if (!path->session || slot_has_large_buffer(slot) ||
        ++state->unsignalled_answers >= state->queue.entries / 2U) {
        chain->wants_signal = true;
        state->unsignalled_answers = 0;
    }
}

/* A host that gives up on a controller sends its unanswered writes again through another. So when a
 * write is about to be answered, its original may still be unread in a queue of another controller.
 * The original has to take its place in the order of writes first. */
static void poll_for_duplicates(struct path *path)
{
    if (!path->nvme.has_new_write_answers)
        return;
    path->nvme.has_new_write_answers = false;
    list_for_each (struct path, other, &path->session->siblings, sibling_link) {
        if (other->nvme.queue.controller_id != path->nvme.queue.controller_id)
            path_poll_until_empty(other);
    }
}

/* An answer lets the host send another command at once, but its slot takes a command again only
 * when the answer has completed. A command that finds no receive breaks the connection on iWARP.
 * Elsewhere it is sent again after a pause, which can break a Soft-RoCE host. So answers may use
 * only the slots that the host cannot fill. Until its queue is admitted, a host sends one command
 * at a time. */
static bool would_leave_no_receive(const struct path *path)
{
    const struct nvme_state *state = &path->nvme;
    unsigned slots = NVME_HANDSHAKE_SLOTS + state->banks[1].count;

    return state->sending_count >= slots - (path->session ? state->queue.entries : 1);
}

FLATTENED void queue_flush(struct path *path)
{
    struct connection *connection = &path->connections[0];
    struct chain chain;

    if (path->dead || (!path->session && path->nvme.awaiting_admission))
        return;
    if (path->session)
        poll_for_duplicates(path);
    chain_init(&chain, connection);
    list_for_each (struct nvme_slot, slot, &connection->queue, link) {
        if (!chain_reserve(&chain))
            break;
        connection->blocked = slot->stage == STAGE_ANSWERED && would_leave_no_receive(path);
        if (connection->blocked)
            break;
        list_remove(&slot->link);
        if (slot->stage == STAGE_ANSWERED) {
            add_answer(&chain, path, slot);
        } else {
            add_transfer(&chain, path, slot, IBV_WR_RDMA_READ);
            chain_signal_last(&chain, WORK_FETCH, slot->tag);
        }
    }
    chain_post(&chain);
    if (list_is_empty(&connection->queue))
        list_remove(&connection->link);
}
