/* The parts of NVMe over TCP.
 *
 * The server's thread owns a connection, and at first its `queue` too. It lends the queue to a
 * worker on admission, and may then only shut the socket down and post messages. Whichever thread
 * notices that the connection has to end, it ends in the same steps: the server's thread tells the
 * worker to retire the queue, and the worker returns it once it has nothing under way. */
#pragma once

#include <endian.h>
#include <string.h>

#include "blockd/frontend/nvme_tcp/pdu.h"
#include "blockd/frontend/nvme_tcp/server.h"
#include "blockd/frontend/sockets/stream.h"
#include "common/os/pages.h"
#include "transport/nvme_capsule.h"

enum {
    TCP_IN_CAPSULE_BYTES = 16 * 1024, /* of an IO queue */
    TCP_INPUT_BYTES = 64 * 1024,
    TCP_MAX_LARGE_BUFFERS = 32,
    TCP_TICKS_PER_CHECK = 2,
};

struct nvme_tcp_server {
    struct socket_server sockets;
    const struct nvme_tcp_ops *ops;
    void *context;
    struct nvme_config commands;
    struct tls_policy tls;

    /* Owned by the thread while it runs. */
    struct list open_sessions, ending_sessions;
    uint64_t retry_ms; /* when to ask again about undecided queues, or 0 */
};

struct nvme_tcp_session {
    struct nvme_tcp_server *server;
    struct ring *ring;
    void *user;
    const char *log_subject;
    struct message new_message, end_message;
    uint32_t linger_ms;

    /* Owned by the server's thread. */
    struct list link, connections;
    struct nvme_tcp_usage usage;
    unsigned closing_count;
    uint64_t deadline_ms;
};

struct tcp_connection {
    struct socket_peer peer;
    struct tcp_queue *queue;
    enum {
        TCP_NEW,
        TCP_SHAKING_HANDS,
        TCP_NEGOTIATING,
        TCP_ADMITTED,
        TCP_CLOSING,
    } stage;
    struct nvme_tls_identity identity; /* of its TLS key */
    const char *key_refusal;           /* why it has been given no key */
    bool is_undecided;                 /* it awaits admission, and has nothing to send */

    /* Once it is admitted. */
    struct nvme_tcp_session *session;
    struct list session_link;
    unsigned ticks;
};

/* One or two PDUs to send: a head, the data of their slot, and a tail. */
struct tcp_output {
    struct list link;
    uint32_t data_bytes;
    uint8_t head_bytes, tail_bytes;
    bool is_answer;
    uint8_t bytes[sizeof(struct pdu_transfer) + sizeof(struct pdu_response) +
                  3 * (size_t)PDU_DIGEST_BYTES];
};

enum tcp_stage {
    SLOT_IDLE, /* free, or waiting for a large buffer or for the data in its capsule */
    SLOT_FETCHING,
    SLOT_DELIVERED,
    SLOT_PARKED,
    SLOT_ON_SERVER,
    SLOT_ANSWERED,
};

/* A command, from its arrival until its answer has been sent. */
struct tcp_slot {
    struct nvme_request request;
    struct list link; /* among the free slots, or those that wait for a large buffer */
    enum tcp_stage stage;
    enum nvme_transfer_kind transfer;
    uint32_t data_offset;  /* within the data in its capsule */
    uint32_t filled_bytes; /* of the data that an R2T has asked for */
    uint16_t tag, status;
    uint64_t result;
    void *page; /* for data in the capsule, and for any other transfer that fits */
    struct tcp_output answer, ready_to_transfer;
    struct message message;
    nvme_handler *handle;
};

struct tcp_queue {
    /* The first command uses these, and so do all others until the queue is admitted. */
    uint8_t first_page[NVME_HANDSHAKE_DATA_BYTES];
    struct tcp_slot first_slot;

    struct nvme_queue nvme;
    const struct nvme_config *commands;
    struct tcp_connection *connection;
    struct pdu_rules rules;
    bool has_connected;     /* a Connect has fixed its number and size */
    bool omits_head;        /* the host does without flow control */
    bool awaits_admission;  /* and holds back the answer in its first slot */
    const char *failure;    /* once it is set, nothing more is delivered or sent */
    uint64_t key_use_bytes; /* what TLS has protected */

    /* receive.c */
    size_t input_start, input_end;
    struct tcp_slot *filling; /* the command whose data is arriving */
    uint8_t *payload;         /* where this PDU's data goes */
    struct pdu_layout layout; /* of this PDU */
    uint32_t payload_bytes;   /* that have arrived */
    unsigned fetching_count;
    uint16_t head; /* of the host's submission queue */

    /* send.c */
    struct list outputs;
    unsigned answer_count;       /* among those */
    struct pdu_connect greeting; /* the ICResp */
    size_t greeting_bytes;       /* 0 unless that is queued */

    /* slots.c */
    struct tcp_slot *slots;
    unsigned slot_count;
    void *request_states;
    uint8_t *buffers;
    size_t buffer_bytes;
    uint32_t max_bytes;
    struct list free_slots, awaiting_buffer;
    void *large_buffers[TCP_MAX_LARGE_BUFFERS]; /* the free ones */
    unsigned large_buffer_count;
    unsigned busy_count;                        /* of slots that are neither free nor parked */
    bool has_touched_buffers, has_used_buffers; /* since the last trim, and the last check */

    /* queue.c */
    unsigned delivered_count;
    uint32_t silent_ms;
    bool has_heard, is_trimming, is_retired;
    atomic_bool is_check_posted;
    struct ring_op trim_op;
    struct message join_message, check_message, failure_message, retire_message, return_message;

    struct stream stream;
    uint8_t input[TCP_INPUT_BYTES];
};

#define TCP_HOST_HAS_LEFT "the host has closed it"

static inline struct tcp_connection *tcp_connection_of(struct socket_peer *peer)
{
    return CONTAINER_OF(peer, struct tcp_connection, peer);
}

static inline struct nvme_tcp_server *tcp_server_of(const struct tcp_connection *connection)
{
    return CONTAINER_OF(connection->peer.server, struct nvme_tcp_server, sockets);
}

static inline struct tcp_queue *tcp_queue_of(const struct nvme_queue *queue)
{
    return CONTAINER_OF(queue, struct tcp_queue, nvme);
}

static inline struct tcp_slot *tcp_slot_of(struct nvme_request *request)
{
    return CONTAINER_OF(request, struct tcp_slot, request);
}

static inline bool tcp_is_admitted(const struct tcp_queue *queue)
{
    return queue->nvme.user;
}

/* Each transfer is taken to begin a TLS record, which costs up to two more blocks. */
static inline void tcp_count_key_use(struct tcp_queue *queue, size_t bytes)
{
    queue->key_use_bytes += bytes + 32;
}

/* server.c, on the server's thread */
void tcp_close(struct tcp_connection *connection, const char *reason);
void tcp_disconnect(struct nvme_queue *queue, const char *reason);
void tcp_queue_failed(struct message *message);
void tcp_queue_returned(struct message *message);

/* Asks the command layer about a queue that awaits admission. */
void tcp_decide(struct tcp_connection *connection);

/* sessions.c, on the server's thread */
void tcp_session_add(struct nvme_tcp_session *session, struct tcp_connection *connection);
void tcp_session_remove(struct tcp_connection *connection);
void tcp_sessions_sweep(struct nvme_tcp_server *server, uint64_t now_ms);
void tcp_sessions_free(struct nvme_tcp_server *server);

/* negotiate.c, on the server's thread */
int tcp_tls_init(struct nvme_tcp_server *server);
int tcp_negotiation_begin(struct socket_peer *peer);
void tcp_negotiate(struct socket_peer *peer);

/* queue.c. The first five run on the server's thread. */
int tcp_queue_new(struct tcp_connection *connection, const struct nvme_config *commands);
void tcp_queue_free(struct tcp_queue *queue);
void tcp_queue_lend(struct tcp_queue *queue, struct ring *ring);
void tcp_queue_check(struct tcp_queue *queue);
void tcp_queue_retire(struct tcp_queue *queue);
void tcp_fail(struct tcp_queue *queue, const char *reason);

/* slots.c */
int tcp_slots_add_first(struct tcp_queue *queue);
int tcp_slots_add_for_session(struct tcp_queue *queue, uint32_t max_io_bytes);
void tcp_slots_free(struct tcp_queue *queue);
struct tcp_slot *tcp_slot_at(struct tcp_queue *queue, unsigned tag); /* or NULL */
struct tcp_slot *tcp_slot_take(struct tcp_queue *queue);             /* or NULL */
void tcp_slot_release(struct tcp_queue *queue, struct tcp_slot *slot);

/* receive.c */

/* Where the next bytes from the host go. `is_payload` says that all of them are due. */
struct iovec tcp_input_space(struct tcp_queue *queue, bool *is_payload);
void tcp_received(struct tcp_queue *queue, size_t count);

/* Acts on the bytes that have arrived. Returns whether it wants more. If not, the queue has failed,
 * or has no slot until an answer has been sent. */
bool tcp_take_input(struct tcp_queue *queue);

/* Whether the host has begun a PDU, or has been asked for data. */
bool tcp_is_input_due(const struct tcp_queue *queue);

/* send.c */
void tcp_put_answer(struct tcp_queue *queue, struct tcp_slot *slot);
void tcp_put_ready_to_transfer(struct tcp_queue *queue, struct tcp_slot *slot);
void tcp_put_greeting(struct tcp_queue *queue);
void tcp_gather_outputs(struct stream *stream);
void tcp_release_sent(struct stream *stream);

/* Tells the host of the fault if the stream allows it, and fails the queue. */
void tcp_terminate(struct tcp_queue *queue, struct pdu_fault fault, const void *header,
                   size_t bytes);

static inline bool tcp_has_output(const struct tcp_queue *queue)
{
    return !list_is_empty(&queue->outputs) || queue->greeting_bytes;
}
