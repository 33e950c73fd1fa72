/* Posting to a path's queues, and handling what completes. */
#include "common/clock.h"
#include "transport/client/internal.h"

static struct wire_new_key *receive_buffer(const struct client_path *path, uint64_t index)
{
    return (struct wire_new_key *)path->link.new_keys->addr + index;
}

int client_post_receive(struct client_path *path, uint64_t index)
{
    struct client_link *link = &path->link;
    struct ibv_sge buffer = {(uintptr_t)receive_buffer(path, index), sizeof(struct wire_new_key),
                             link->new_keys->lkey};
    struct ibv_recv_wr *rejected, receive = {index, NULL, &buffer, 1};

    return -ibv_post_recv(link->connections[index / CLIENT_RECEIVES].id->qp, &receive, &rejected);
}

void client_post_send(struct client_connection *connection, struct ibv_send_wr *work)
{
    struct ibv_send_wr *rejected;

    if (++connection->sends % CLIENT_SIGNAL_INTERVAL == 0)
        work->send_flags |= IBV_SEND_SIGNALED;
    if (ibv_post_send(connection->id->qp, work, &rejected))
        client_path_fail(connection->path, -EIO);
}

static void send_immediate(struct client_path *path, enum immediate_type type)
{
    struct ibv_send_wr work = {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                               .imm_data = immediate_make(type, 0)};

    client_post_send(&path->link.connections[0], &work);
}

/* Only one heartbeat is outstanding at a time, so that its acknowledgement gives the latency. */
void client_send_heartbeat(struct client_path *path)
{
    path->due_ms = monotonic_ms() + path->client->config.heartbeat_ms;
    if (path->link.heartbeat_sent_ns)
        return;
    path->link.heartbeat_sent_ns = monotonic_ns();
    send_immediate(path, IMMEDIATE_HEARTBEAT);
}

static bool take_new_key(struct client_path *path, const struct ibv_wc *completion, uint32_t tag)
{
    const struct wire_new_key *body = receive_buffer(path, completion->wr_id);

    if (completion->opcode != IBV_WC_RECV || completion->byte_len != sizeof(*body) ||
        le16toh(body->type) != WIRE_NEW_KEY || le16toh(body->tag) != tag)
        return false;
    path->link.chunks[tag].key = le32toh(body->key);
    return true;
}

static void answered(struct client_path *path, const struct ibv_wc *completion)
{
    struct rtrs_client *client = path->client;
    uint32_t payload = immediate_payload(completion->imm_data);
    uint32_t tag = low_bits(payload, IMMEDIATE_ANSWER_TAG_BITS);

    if (tag >= client->geometry.queue_depth || client->calls[tag].path != path ||
        (path->link.keys_change && !take_new_key(path, completion, tag))) {
        client_path_fail(path, -EPROTO);
        return;
    }
    client_complete(&client->calls[tag], -(int)(payload >> IMMEDIATE_ANSWER_TAG_BITS));
}

static void immediate_arrived(struct client_path *path, const struct ibv_wc *completion)
{
    switch (immediate_type(completion->imm_data)) {
    case IMMEDIATE_ANSWER:
    case IMMEDIATE_ANSWER_INVALIDATED:
        answered(path, completion);
        break;
    case IMMEDIATE_HEARTBEAT:
        send_immediate(path, IMMEDIATE_HEARTBEAT_ACK);
        break;
    case IMMEDIATE_HEARTBEAT_ACK:
        if (path->link.heartbeat_sent_ns)
            path->stats.latency_ns = monotonic_ns() - path->link.heartbeat_sent_ns;
        path->link.heartbeat_sent_ns = 0;
        break;
    default:
        client_path_fail(path, -EPROTO);
    }
}

static void received(struct client_path *path, const struct ibv_wc *completion)
{
    path->link.heard = true;
    if (completion->wr_id == CLIENT_INFO_RECEIVE) {
        client_path_take_chunks(path, completion);
    } else if (!(completion->wc_flags & IBV_WC_WITH_IMM)) {
        client_path_fail(path, -EPROTO);
    } else {
        immediate_arrived(path, completion);
        client_path_fail(path, client_post_receive(path, completion->wr_id));
    }
}

/* Returns whether anything completed. */
bool client_path_poll(struct client_path *path)
{
    struct ibv_wc completions[VERBS_POLL_BATCH];

    if (path->state < CLIENT_PATH_NAMING || path->error)
        return false;
    int count = ibv_poll_cq(path->link.completions.cq, VERBS_POLL_BATCH, completions);
    if (count < 0)
        client_path_fail(path, -EIO);
    for (int i = 0; i < count && !path->error; i++) {
        if (completions[i].status != IBV_WC_SUCCESS)
            client_path_fail(path, -ECONNRESET);
        else if (completions[i].opcode & IBV_WC_RECV)
            received(path, &completions[i]);
    }
    return count != 0;
}
