#include "tests/bench/null_device.h"

#include <string.h>

#include "common/os/pages.h"
#include "transport/server/rtrs/internal.h"

enum {
    CHUNK_BYTES = NULL_IO_BYTES + WIRE_HEADER_ROOM,
    CONNECTIONS = 2,
};

struct null_path {
    struct rtrs_server server;
    struct rtrs_session session;
    struct path path;
    struct connection connections[CONNECTIONS];
    struct slot slots[NULL_DEPTH];
    struct ibv_qp queue_pairs[CONNECTIONS];
    struct ibv_cq cq;
    struct ibv_srq srq;
    struct ibv_mr chunks;
    struct ibv_wc requests[NULL_DEPTH];
    uint64_t signalled_id; /* 0 once it has been polled */
    uint32_t arrived;      /* a bit for each tag */
    bool (*refill)(unsigned tag);
};

static uint64_t answer_count;

static int null_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *completions)
{
    struct null_path *path = CONTAINER_OF(cq, struct null_path, cq);

    assert(capacity >= NULL_DEPTH);
    if (path->signalled_id) {
        *completions = (struct ibv_wc){.wr_id = path->signalled_id};
        path->signalled_id = 0;
        return 1;
    }
    int count = 0;
    for (; path->arrived; path->arrived &= path->arrived - 1)
        completions[count++] = path->requests[__builtin_ctz(path->arrived)];
    return count;
}

static void null_take_answer(struct null_path *path, uint32_t payload)
{
    unsigned tag = payload % NULL_DEPTH;

    answer_count += payload == tag;
    if (!path->refill || !path->refill(tag))
        return;
    path->arrived |= 1U << tag;
    path->path.poller->progressed = true;
    path_mark_busy(&path->path);
}

static int null_send(struct ibv_qp *queue_pair, struct ibv_send_wr *work,
                     UNUSED struct ibv_send_wr **rejected)
{
    struct null_path *path = queue_pair->qp_context;

    for (; work; work = work->next) {
        if (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
            null_take_answer(path, immediate_payload(work->imm_data));
        if (work->send_flags & IBV_SEND_SIGNALED)
            path->signalled_id = work->wr_id;
    }
    return 0;
}

static int null_receive(UNUSED struct ibv_srq *srq, UNUSED struct ibv_recv_wr *work,
                        UNUSED struct ibv_recv_wr **rejected)
{
    return 0;
}

static int null_arm(UNUSED struct ibv_cq *cq, UNUSED int solicited_only)
{
    return 0;
}

static struct ibv_context device = {.ops = {.poll_cq = null_poll,
                                            .post_send = null_send,
                                            .post_srq_recv = null_receive,
                                            .req_notify_cq = null_arm}};

static void add_connections(struct null_path *null)
{
    for (unsigned i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &null->connections[i];
        *connection = (struct connection){.path = &null->path,
                                          .qp = &null->queue_pairs[i],
                                          .index = i,
                                          .max_sends = 4 * NULL_DEPTH};
        list_init(&connection->queue);
        list_init(&connection->link);
        null->queue_pairs[i] = (struct ibv_qp){&device, .qp_context = null, .qp_num = i};
        path_add_connection(connection);
    }
}

static void add_chunks(struct null_path *null, size_t state_bytes)
{
    char *chunks = pages_map((size_t)NULL_DEPTH * CHUNK_BYTES);

    assert(chunks);
    for (size_t tag = 0; tag < NULL_DEPTH; tag++) {
        struct slot *slot = &null->slots[tag];
        *slot = (struct slot){.tag = tag};
        slot->request.data = chunks + tag * CHUNK_BYTES;
        slot->request.state = calloc(1, state_bytes);
        list_init(&slot->link);
    }
}

struct null_path *null_path_new(struct rtrs_poller *poller, const struct rtrs_server_config *config,
                                void *user)
{
    struct null_path *null = calloc(1, sizeof(*null));

    assert(null);
    null->server.config = *config;
    null->session.user = user;
    null->cq.context = null->srq.context = &device;
    null->path = (struct path){
        .server = &null->server,
        .session = &null->session,
        .poller = poller,
        .protocol = &rtrs_protocol,
        .rtrs = {.fuses_reads = true,
                 .geometry = {NULL_DEPTH, NULL_IO_BYTES},
                 .chunk_bytes = CHUNK_BYTES,
                 .offset_bits = immediate_offset_bits(NULL_DEPTH),
                 .slots = null->slots},
        .connection_count = CONNECTIONS,
        .connections = null->connections,
        .srq = &null->srq,
        .messages = &null->chunks,
        .chunks = &null->chunks,
        .completions.cq = &null->cq,
    };
    path_init_links(&null->path);
    list_init(&null->session.siblings);
    list_append(&null->session.siblings, &null->path.sibling_link);
    add_connections(null);
    add_chunks(null, config->request_state_bytes);
    return null;
}

void null_path_place(struct null_path *path, unsigned tag, enum rtrs_kind kind, const void *message,
                     size_t message_bytes)
{
    char *chunk = path->slots[tag].request.data;
    uint32_t header_offset = NULL_IO_BYTES + message_bytes;
    const struct wire_header header = {
        .type = htole16(kind == RTRS_READ ? WIRE_READ : WIRE_WRITE),
        .message_bytes = htole16(message_bytes),
        .flags = htole16(WIRE_NEED_INVALIDATE),
        .buffer_count = htole16(kind == RTRS_READ),
        .buffer.bytes = htole32(NULL_IO_BYTES),
    };

    memcpy(chunk + NULL_IO_BYTES, message, message_bytes);
    memcpy(chunk + header_offset, &header, sizeof(header));
    path->requests[tag] = (struct ibv_wc){
        .wr_id = (union work_id){.kind = WORK_SHARED_RECEIVE}.value,
        .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
        .imm_data =
            immediate_make(IMMEDIATE_REQUEST, tag << path->path.rtrs.offset_bits | header_offset),
        .qp_num = 1,
    };
}

void null_path_ring(struct null_path *path)
{
    path->arrived = UINT32_MAX;
    path_mark_busy(&path->path);
}

void null_path_repeat(struct null_path *path, bool (*refill)(unsigned tag))
{
    path->refill = refill;
}

uint64_t null_answer_count(void)
{
    return answer_count;
}
