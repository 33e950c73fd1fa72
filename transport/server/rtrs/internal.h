/* The server's side of RTRS. */
#pragma once

#include "transport/handshake.h"
#include "transport/server/internal.h"

enum {
    /* Receives beyond one per chunk, for heartbeats and their acknowledgements. */
    RECEIVE_SLACK = 8,
    /* A refused client has only its first small requests answered, so its chunks can be this small.
     * They are advertised at full size; a write that runs past the last chunk breaks only that
     * path. */
    SCRATCH_CHUNK_BYTES = 512,
};

enum slot_state {
    SLOT_IDLE,
    SLOT_ARRIVED,   /* per-IO keys: queued to have its key revoked */
    SLOT_REVOKING,  /* per-IO keys: waiting for that to complete */
    SLOT_DELIVERED, /* with the application */
    SLOT_ANSWERED,  /* queued to be sent */
};

/* The server's state for the request in one chunk. It is kept outside the chunk, where the client
 * cannot change it. */
struct slot {
    struct rtrs_request request;
    struct list link; /* in its connection's queue */
    struct connection *connection;
    struct ibv_mw *window; /* per-IO keys only */
    uint64_t buffer_address;
    uint32_t buffer_key;
    uint32_t header_offset;
    enum slot_state state;
    uint16_t tag;
    uint16_t error; /* a positive errno */
    bool invalidate;
};

/* The registered memory for what the server sends and receives outside the chunks. */
struct path_messages {
    struct wire_info_request info_request;
    uint8_t never_read; /* the buffer of all other receives */
    struct wire_new_key new_keys[RTRS_MAX_QUEUE_DEPTH];
    uint8_t info_response[sizeof(struct wire_info_response) +
                          RTRS_MAX_QUEUE_DEPTH * sizeof(struct wire_buffer)];
};

static inline struct path_messages *path_messages(const struct path *path)
{
    return path->messages->addr;
}

/* Enough for a client that sends all its requests on one connection. */
static inline unsigned receives_per_queue(const struct path *path)
{
    return path->rtrs.geometry.queue_depth + RECEIVE_SLACK;
}

/* Connection 0 always has a receive queue of its own, so that IO cannot starve its heartbeats. */
static inline unsigned connections_with_own_receives(const struct path *path)
{
    return path->abilities->shares_receives ? 1 : path->connection_count;
}

/* queues.c */
int queues_create(struct path *path);
int queues_add_pair(struct connection *connection);

/* chunks.c */
int chunks_create(struct path *path);
int chunks_create_scratch(struct path *path);
void chunks_free(struct path *path);
int chunk_bind(struct slot *slot, struct connection *connection);
uint32_t chunk_key(const struct path *path, const struct slot *slot);

/* accept.c and admit.c: the handshake */
void accept_requested(struct rtrs_server *server, const struct cm_event *event);
int accept_connection(struct connection *connection);
void accept_reject(struct rdma_cm_id *id, int status);
void admit_await(struct path *path);
void admit_decide(struct path *path);

/* receive.c */
int path_fill_receive_queues(struct path *path);
int path_poll(struct path *path);

/* send.c */
void slot_enqueue(struct slot *slot, enum slot_state state);
void path_send_info_response(struct path *path);
void path_flush(struct path *path);
