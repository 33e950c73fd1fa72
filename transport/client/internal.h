/* The client's parts. Everything runs on the caller's thread. */
#pragma once

#include "common/list.h"
#include "transport/handshake.h"
#include "transport/verbs.h"
#include "transport/wire.h"

enum {
    /* Queues are made before the server's depth is known, so they are sized for the greatest
     * depth. */
    CLIENT_RECEIVES = RTRS_MAX_QUEUE_DEPTH + 16,
    CLIENT_SENDS = 2 * RTRS_MAX_QUEUE_DEPTH,
    CLIENT_SIGNAL_INTERVAL = 64,
};

/* A receive's work ID is the index of its buffer, counted over all the path's connections. The
 * receive for the info response has this ID instead. */
#define CLIENT_INFO_RECEIVE UINT64_MAX

struct client_connection {
    struct client_path *path;
    struct rdma_cm_id *id;
    unsigned sends;
};

enum client_path_state {
    CLIENT_PATH_DOWN,
    CLIENT_PATH_CONNECTING,
    CLIENT_PATH_NAMING, /* waiting for the server's chunks */
    CLIENT_PATH_UP,
};

/* What one attempt to connect a path has built. */
struct client_link {
    struct client_connection *connections;
    unsigned established, next_connection;
    struct ibv_pd *pd;
    struct completions completions;
    struct ibv_mr *new_keys; /* a struct wire_new_key for each receive */
    struct ibv_mr *info;     /* the request, and then the response */
    struct ibv_mr *buffers;
    struct offer offer;
    bool keys_change;
    struct remote_chunk chunks[RTRS_MAX_QUEUE_DEPTH];
    uint64_t heartbeat_sent_ns; /* 0 once it is acknowledged */
    uint32_t silent_ms;
    bool heard;
};

struct client_path {
    struct rtrs_client *client;
    struct rtrs_address *source, *destination;
    uint8_t id[16];
    uint16_t attempt;
    enum client_path_state state;
    int error;       /* set anywhere; the path is taken down at a safe point */
    int last_error;  /* why it went down */
    uint64_t due_ms; /* down: the next attempt; up: the next heartbeat; else the deadline */
    struct client_link link;
    struct rtrs_path_stats stats;
};

struct client_call {
    struct rtrs_call call;
    struct list link;         /* in the unused calls */
    struct client_path *path; /* that it was sent on; NULL unless it is unanswered */
    uint16_t tag;
    size_t message_bytes;
    uint8_t message[RTRS_MAX_MESSAGE_BYTES];
};

struct rtrs_client {
    struct rtrs_client_config config;
    char name[RTRS_NAME_SIZE];
    struct rtrs_client_id id;
    struct rdma_event_channel *cm;
    struct client_path paths[RTRS_MAX_CLIENT_PATHS];
    unsigned next_path;
    unsigned completed;
    bool opened;

    /* Fixed by the first path that connects. */
    struct rtrs_geometry geometry;
    uint8_t *buffers;
    struct client_call *calls;
    struct list unused;
};

static inline size_t client_buffer_bytes(const struct rtrs_client *client)
{
    return client->geometry.max_io_bytes + WIRE_HEADER_ROOM;
}

static inline unsigned client_connection_count(const struct rtrs_client *client)
{
    return client->config.io_connections + 1;
}

static inline void client_path_fail(struct client_path *path, int error)
{
    if (!path->error)
        path->error = error;
}

/* connect.c */
void client_path_connect(struct client_path *path);
void client_path_cm_event(const struct cm_event *event);
void client_path_take_chunks(struct client_path *path, const struct ibv_wc *completion);
void client_path_disconnect(struct client_path *path);

/* queues.c */
int client_post_receive(struct client_path *path, uint64_t index);
void client_post_send(struct client_connection *connection, struct ibv_send_wr *work);
void client_send_heartbeat(struct client_path *path);
bool client_path_poll(struct client_path *path);

/* call.c */
int client_adopt_geometry(struct rtrs_client *client, struct rtrs_geometry offered);
void client_complete(struct client_call *call, int status);
void client_fail_over(struct client_path *path);
