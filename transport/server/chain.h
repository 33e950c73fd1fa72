/* Posting to a connection in batches, without overrunning its send queue. */
#pragma once

#include "transport/server/internal.h"

enum {
    CHAIN_LENGTH = 96
};

/* Work requests for one connection that go to the device in one call. */
struct chain {
    struct connection *connection;
    unsigned count;
    bool wants_signal; /* something waits for these work requests to complete */
    struct ibv_send_wr work[CHAIN_LENGTH];
    struct ibv_sge buffers[CHAIN_LENGTH];
};

/* Sets only what has to be set, since a chain is too large to clear each time. */
static inline void chain_init(struct chain *chain, struct connection *connection)
{
    chain->connection = connection;
    chain->count = 0;
    chain->wants_signal = false;
}

/* The position in the send queue of the work request that was added last. */
static inline uint16_t chain_position(const struct chain *chain)
{
    return chain->connection->posted + chain->count;
}

static inline uint64_t signal_at(struct connection *connection, uint16_t position,
                                 enum work_kind kind, uint16_t tag)
{
    connection->signalled = position;
    return (union work_id){
        .kind = kind, .connection = connection->index, .position = position, .tag = tag}
        .value;
}

/* Makes the work request that was added last signal its completion, with this kind and tag. */
static inline void chain_signal_last(struct chain *chain, enum work_kind kind, uint16_t tag)
{
    struct ibv_send_wr *last = &chain->work[chain->count - 1];

    last->wr_id = signal_at(chain->connection, chain_position(chain), kind, tag);
    last->send_flags |= IBV_SEND_SIGNALED;
}

RARELY_CALLED int post_empty_apart(struct ibv_qp *qp, struct ibv_send_wr *work);

/* Signalling every quarter of the queue means that a full queue always has a completion to come. */
static inline void chain_post(struct chain *chain)
{
    struct connection *connection = chain->connection;
    struct ibv_send_wr *rejected;

    if (!chain->count)
        return;
    uint16_t unsignalled = chain_position(chain) - connection->signalled;
    if (unsignalled && (chain->wants_signal || connection->path->is_finishing ||
                        unsignalled >= connection->max_sends / 4))
        chain_signal_last(chain, WORK_SEND, 0);
    chain->work[chain->count - 1].next = NULL;
    connection->posted += chain->count;
    chain->count = 0;
    chain->wants_signal = false;
    if (connection->posts_empty_apart ? post_empty_apart(connection->qp, chain->work)
                                      : ibv_post_send(connection->qp, chain->work, &rejected))
        path_fail(connection->path, "a send could not be posted");
}

/* Returns whether one more answer fits into the send queue, and makes room for it in the chain. */
static inline bool chain_reserve(struct chain *chain)
{
    struct connection *connection = chain->connection;

    if (chain->count + MAX_WORK_PER_ANSWER > CHAIN_LENGTH)
        chain_post(chain);
    unsigned used = (uint16_t)(connection->posted - connection->completed) + chain->count;
    connection->blocked = used + MAX_WORK_PER_ANSWER > connection->max_sends;
    return !connection->blocked && !connection->path->dead;
}

/* An empty transfer gets no buffer at all: to some devices a length of 0 means 2 GiB. */
static inline struct ibv_send_wr *chain_add(struct chain *chain, enum ibv_wr_opcode opcode,
                                            const struct ibv_mr *region, const void *bytes,
                                            size_t count)
{
    struct ibv_send_wr *work = &chain->work[chain->count];
    struct ibv_sge *buffer = &chain->buffers[chain->count++];

    /* Most of the structure is for other operations, and not worth clearing. */
    work->wr_id = WORK_UNSIGNALLED;
    work->next = work + 1;
    work->sg_list = buffer;
    work->num_sge = count > 0;
    work->opcode = opcode;
    work->send_flags = work->imm_data = 0;
    work->wr.rdma.remote_addr = work->wr.rdma.rkey = 0;
    /* Chelsio's library looks at the first buffer's length even if there is none. */
    *buffer = (struct ibv_sge){(uintptr_t)bytes, count, count ? region->lkey : 0};
    return work;
}

/* Records the completion of a signalled send. */
static inline void connection_note_sent(struct connection *connection, union work_id work)
{
    connection->completed = work.position;
    connection->blocked_ms = 0;
    if (connection->path->is_finishing)
        path_mark_pending(connection->path);
}
