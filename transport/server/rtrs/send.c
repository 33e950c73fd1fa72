/* Everything that a path posts: answers, key changes and heartbeats, gathered into chains. */
#include "transport/server/chain.h"
#include "transport/server/rtrs/internal.h"

void slot_enqueue(struct slot *slot, enum slot_state state)
{
    slot->state = state;
    list_append(&slot->connection->queue, &slot->link);
    connection_mark_pending(slot->connection);
}

void rtrs_answer(struct rtrs_request *request, int status)
{
    struct slot *slot = CONTAINER_OF(request, struct slot, request);
    struct path *path = slot->connection->path;

    assert(slot->state == SLOT_DELIVERED && status <= 0);
    /* A larger errno would lose its high bits, and could read as success. */
    slot->error = status < -WIRE_MAX_ERRNO ? EIO : -status;
    path->delivered--;
    if (path->session && request->kind == RTRS_WRITE)
        path->session->has_new_write_answers = true;
    slot_enqueue(slot, SLOT_ANSWERED);
}

void rtrs_reject(struct rtrs_request *request, const char *reason)
{
    path_fail(CONTAINER_OF(request, struct slot, request)->connection->path, reason);
    rtrs_answer(request, -EPROTO);
}

static void chain_add_immediate(struct chain *chain, uint32_t immediate)
{
    chain_add(chain, IBV_WR_RDMA_WRITE_WITH_IMM, NULL, NULL, 0)->imm_data = immediate;
}

static void add_status(struct chain *chain, struct path *path, const struct slot *slot,
                       uint32_t status)
{
    if (path->keys == RTRS_KEYS_PLAIN) {
        chain_add_immediate(chain, status);
        return;
    }
    struct wire_new_key *body = &path_messages(path)->new_keys[slot->tag];
    *body = (struct wire_new_key){htole16(WIRE_NEW_KEY), htole16(slot->tag),
                                  htole32(chunk_key(path, slot))};
    struct ibv_send_wr *work =
        chain_add(chain, IBV_WR_SEND_WITH_IMM, path->messages, body, sizeof(*body));
    work->imm_data = status;
    work->send_flags = chain->connection->max_inline_bytes >= sizeof(*body) ? IBV_SEND_INLINE : 0;
}

static struct ibv_send_wr *add_payload(struct chain *chain, const struct path *path,
                                       const struct slot *slot, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr *work =
        chain_add(chain, opcode, path->chunks, slot->request.data, slot->request.data_bytes);

    work->wr.rdma.remote_addr = slot->buffer_address;
    work->wr.rdma.rkey = slot->buffer_key;
    return work;
}

static void add_answer(struct chain *chain, struct path *path, struct slot *slot)
{
    bool has_payload = slot->request.kind == RTRS_READ && slot->request.data_bytes && !slot->error;
    uint32_t status =
        immediate_make(slot->invalidate ? IMMEDIATE_ANSWER_INVALIDATED : IMMEDIATE_ANSWER,
                       (uint32_t)slot->error << IMMEDIATE_ANSWER_TAG_BITS | slot->tag);

    /* The slot becomes idle before the answer is sent, because the chunk's next request can arrive
     * before this send completes. */
    slot->state = SLOT_IDLE;
    if (slot->window && chunk_bind(slot, chain->connection) < 0)
        path_fail(path, "a key could not be renewed");
    /* With per-IO keys a read cannot be fused, since the new key needs a message of its own. */
    if (has_payload && path->rtrs.fuses_reads && !slot->window) {
        add_payload(chain, path, slot, IBV_WR_RDMA_WRITE_WITH_IMM)->imm_data = status;
        return;
    }
    if (has_payload)
        add_payload(chain, path, slot, IBV_WR_RDMA_WRITE);
    if (slot->invalidate)
        chain_add(chain, IBV_WR_SEND_WITH_INV, NULL, NULL, 0)->invalidate_rkey = slot->buffer_key;
    add_status(chain, path, slot, status);
}

/* Binding to no memory closes the window. The request is read once that has completed. */
static void revoke_key(struct connection *connection, struct slot *slot)
{
    connection->posted++;
    struct ibv_mw_bind bind = {
        .wr_id = signal_at(connection, connection->posted, WORK_REVOKE, slot->tag),
        .send_flags = IBV_SEND_SIGNALED,
        .bind_info.mr = connection->path->chunks,
    };

    slot->state = SLOT_REVOKING;
    if (ibv_bind_mw(connection->qp, slot->window, &bind))
        path_fail(connection->path, "a key could not be revoked");
}

static bool may_still_write(const struct path *path, const struct slot *slot)
{
    if (slot->state == SLOT_ARRIVED || slot->state == SLOT_REVOKING)
        return !path->dead;
    return slot->state == SLOT_DELIVERED && slot->request.kind == RTRS_WRITE;
}

/* A write that the client sends again on another path keeps its tag. If that duplicate were
 * answered while the original has yet to run, the client could write newer data, and the original
 * would land on top of that. */
static bool has_unfinished_duplicate(const struct path *path, const struct slot *slot)
{
    if (!path->session || slot->request.kind != RTRS_WRITE)
        return false;
    list_for_each (struct path, other, &path->session->siblings, sibling_link) {
        if (other != path && slot->tag < other->rtrs.geometry.queue_depth &&
            may_still_write(other, &other->rtrs.slots[slot->tag]))
            return true;
    }
    return false;
}

static void add_heartbeats(struct chain *chain, struct path *path)
{
    if (path->rtrs.heartbeat_ack_due)
        chain_add_immediate(chain, immediate_make(IMMEDIATE_HEARTBEAT_ACK, 0));
    if (path->rtrs.heartbeat_due)
        chain_add_immediate(chain, immediate_make(IMMEDIATE_HEARTBEAT, 0));
    path->rtrs.heartbeat_ack_due = path->rtrs.heartbeat_due = false;
}

FLATTENED static void flush_connection(struct path *path, struct connection *connection)
{
    struct chain chain;

    chain_init(&chain, connection);
    if (!chain_reserve(&chain))
        return;
    if (connection->index == 0)
        add_heartbeats(&chain, path);
    list_for_each (struct slot, slot, &connection->queue, link) {
        if (!chain_reserve(&chain))
            break;
        if (slot->state == SLOT_ARRIVED)
            revoke_key(connection, slot);
        else if (has_unfinished_duplicate(path, slot))
            continue;
        else
            add_answer(&chain, path, slot);
        list_remove(&slot->link);
    }
    chain_post(&chain);
    if (list_is_empty(&connection->queue))
        list_remove(&connection->link);
}

/* The original of a write that is about to be answered may still be unread in another path's
 * completion queue. */
static void poll_for_duplicates(struct rtrs_session *session)
{
    bool has_one_path = session->siblings.next == session->siblings.previous;

    while (session->has_new_write_answers) {
        session->has_new_write_answers = false;
        if (!has_one_path)
            session_poll_until_empty(session);
    }
}

void path_flush(struct path *path)
{
    if (path->dead)
        return;
    if (path->session)
        poll_for_duplicates(path->session);
    list_for_each (struct connection, connection, &path->pending_connections, link)
        flush_connection(path, connection);
}

/* One descriptor per chunk suits windows, plain keys and scratch chunks alike. */
void path_send_info_response(struct path *path)
{
    struct wire_info_response *response = (void *)path_messages(path)->info_response;
    uint32_t depth = path->rtrs.geometry.queue_depth;
    struct chain chain = {.connection = &path->connections[0]};

    if (path->dead)
        return;
    response->type = htole16(WIRE_INFO_RESPONSE);
    response->buffer_count = htole16(depth);
    for (uint32_t tag = 0; tag < depth; tag++) {
        response->buffers[tag] = (struct wire_buffer){
            .address = htole64((uintptr_t)path->rtrs.slots[tag].request.data),
            .key = htole32(chunk_key(path, &path->rtrs.slots[tag])),
            .bytes = htole32(path->rtrs.geometry.max_io_bytes + WIRE_HEADER_ROOM),
        };
    }
    chain_add(&chain, IBV_WR_SEND, path->messages, response, wire_info_response_bytes(depth));
    chain_post(&chain);
}
