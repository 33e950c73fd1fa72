/* The NBD front end's parts. The server's thread owns a connection, and lends its `transmission` to
 * a worker. During that time, the server's thread may only shut the socket down, which ends all the
 * worker's operations on it. The worker returns the transmission once it has nothing under way. */
#pragma once

#include "blockd/frontend/nbd/negotiate.h"
#include "blockd/frontend/sockets/stream.h"

enum {
    NBD_QUEUE_DEPTH = 128,
    NBD_INPUT_BYTES = 64 * 1024,
    NBD_MAX_REPLY_HEADER_BYTES = 28,
};

/* buffers.c. Lets a few connections use more than NBD_BASE_BYTES of buffers. */
struct nbd_leases {
    pthread_mutex_t lock;
    struct list holders; /* oldest first */
};

struct nbd_buffers {
    uint8_t *start;           /* of NBD_MAX_PAYLOAD_BYTES, shared by the requests under way */
    struct list holders;      /* those requests, sorted by address */
    uint32_t limit;           /* of what requests may use now */
    uint32_t touched, recent; /* the ends of what may take memory, and of what was used lately */
    struct ring_op op;
    bool has_op, has_lease, is_trimming;
    bool is_wanted; /* a request waits for the limit to rise */
    unsigned ticks, next_lease_tick;

    /* Changed under the lock of the leases. */
    struct list lease_link;
    const struct pool_slot *pool;
    atomic_bool must_give_way;
};

struct nbd_server {
    struct socket_server sockets;
    const struct nbd_server_ops *ops;
    void *context;
    unsigned max_connections;
    struct tls_policy tls;
    struct nbd_leases leases;
    uint64_t cut_all_ms; /* owned by the thread, and 0 until it stops */
};

/* What a client's TLS handshake has given as its username. */
enum nbd_tls_user {
    NBD_USER_NONE,
    NBD_USER_ATTACHMENT,
    NBD_USER_OTHER,
};

struct nbd_connection {
    struct socket_peer peer;
    struct nbd_server *server;
    enum nbd_tls_user tls_user;
    struct nbd_export export;
    struct nbd_handshake *handshake;       /* until it is admitted or closed */
    struct nbd_transmission *transmission; /* once it is admitted */
    void *session;                         /* once it has joined */
    const char *cut_reason;
};

struct nbd_request {
    struct io io;
    struct nbd_transmission *transmission;
    struct list link;        /* in the unused requests or the replies */
    struct list buffer_link; /* in the buffers' `holders` */
    uint32_t buffer_start, buffer_end;
    uint64_t cookie;
    uint16_t command, flags;
    enum nbd_error refusal; /* decided before its payload had arrived */
    uint8_t header[NBD_MAX_REPLY_HEADER_BYTES];
    uint32_t header_bytes, payload_bytes; /* of the reply */
};

struct nbd_transmission {
    struct attachment_user user;
    struct nbd_connection *connection;
    struct message return_message;
    const char *failure; /* once it is set, nothing more is read or sent */
    bool structured, allocation;
    bool ending; /* the client has sent its last request */

    struct stream stream;

    /* requests.c */
    uint8_t input[NBD_INPUT_BYTES];
    size_t input_start, input_end;
    struct nbd_request *filling; /* a write whose payload is still arriving */
    uint32_t filled_bytes;
    bool expects_large;
    bool submitting; /* keeps IO that completes at once from re-entering the parser */
    unsigned in_store;

    /* replies.c */
    struct list replies;

    /* transmission.c */
    struct nbd_buffers buffers;
    struct list unused;
    struct nbd_request requests[NBD_QUEUE_DEPTH];
};

static inline struct nbd_connection *nbd_connection_of(struct socket_peer *peer)
{
    return CONTAINER_OF(peer, struct nbd_connection, peer);
}

static inline struct nbd_transmission *nbd_transmission_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct nbd_transmission, stream);
}

/* server.c, on the server's thread */
void nbd_connection_close(struct nbd_connection *connection, const char *reason);
void nbd_connection_returned(struct message *message);
bool nbd_server_has_room(struct nbd_server *server, const struct nbd_export *export);

/* handshake.c, on the server's thread */
int nbd_handshake_begin(struct socket_peer *peer);
void nbd_handshake_go_on(struct socket_peer *peer);
void nbd_handshake_end(struct nbd_connection *connection);

/* tls.c */
int nbd_tls_init(struct nbd_server *server);
bool nbd_tls_is_for(const struct nbd_connection *connection, const char *attachment_id);

/* Explains why the TLS handshake has failed with this error code of GnuTLS. */
const char *nbd_tls_explain(const struct nbd_connection *connection, int code);

/* transmission.c. Creating and freeing run on the server's thread, and the rest on the worker. */
int nbd_transmission_new(struct nbd_connection *connection, const struct nbd_negotiation *agreed);
void nbd_transmission_free(struct nbd_transmission *transmission);
struct nbd_request *nbd_request_take(struct nbd_transmission *transmission, uint32_t buffer_bytes);
void nbd_request_release(struct nbd_request *request);
void nbd_abandon_requests(struct nbd_transmission *transmission);
void nbd_fail(struct nbd_transmission *transmission, const char *reason);

/* Call it at the end of handling any event. It takes further requests and sends replies, or returns
 * the transmission to the server's thread, so the caller must not use the transmission
 * afterwards. */
void nbd_make_progress(struct nbd_transmission *transmission);

/* buffers.c. The first three run on the server's thread. */
void nbd_leases_init(struct nbd_leases *leases);
int nbd_buffers_init(struct nbd_transmission *transmission);
void nbd_buffers_done(struct nbd_transmission *transmission);

/* If it returns false, there is room after a later event. */
bool nbd_buffers_place(struct nbd_request *request, uint32_t bytes);

/* Sets the timer that gives memory back, if there is need. */
void nbd_buffers_watch(struct nbd_transmission *transmission);

/* requests.c */
void nbd_received(struct nbd_transmission *transmission, size_t count);
void nbd_take_requests(struct nbd_transmission *transmission);

/* replies.c */
void nbd_reply(struct nbd_request *request, enum nbd_error error);
void nbd_gather_replies(struct stream *stream);
void nbd_release_sent(struct stream *stream);
