/* The thread of a front end whose clients come over stream sockets. It accepts connections, and
 * bounds the number and the time of those that have not been admitted. The front end negotiates
 * with them on this thread, and then lends them to workers. */
#pragma once

#include "blockd/frontend/sockets/channel.h"
#include "common/log_limit.h"
#include "common/mailbox.h"
#include "common/net/listener.h"
#include "common/os/epoll_watch.h"

enum {
    SOCKET_TICK_MS = 1000
};

struct socket_listener_config {
    struct listen_address address;
    bool tls_required;
};

/* The first member of a front end's connection. */
struct socket_peer {
    struct socket_server *server;
    const struct socket_listener_config *listener;
    struct list link; /* in one of the server's lists */
    struct channel channel;
    struct watch watch;
    bool is_negotiating;
    int follower_count;   /* of newer peers from its address that are negotiating too */
    uint64_t deadline_ms; /* of its negotiation */
    union endpoint source;
    char text[ENDPOINT_TEXT_SIZE];
    char log_subject[LOG_SUBJECT_SIZE]; /* its tenant, once that is known */
};

/* The functions run on the server's thread. */
struct socket_protocol {
    const char *thread_name;
    const char *unknown_clients; /* the subject of their lines in the log */
    size_t connection_bytes;
    unsigned max_negotiating, negotiation_ms;

    int (*begin)(struct socket_peer *peer);

    /* The socket of a peer that is negotiating has the events of socket_peer_await(). */
    void (*ready)(struct socket_peer *peer);

    /* Ends a peer that is negotiating, with socket_peer_close(). */
    void (*close)(struct socket_peer *peer, const char *reason);

    /* Frees what the front end has added to a closed connection. */
    void (*release)(struct socket_peer *peer);

    /* Once a second for each admitted peer. */
    void (*tick)(struct socket_peer *peer);

    /* After each batch of events. Returns the time by which it wants to be called again. Once the
     * server is `stopping`, it has to bring the admitted peers to an end. */
    uint64_t (*review)(struct socket_server *server, uint64_t now_ms);
};

struct socket_server {
    const struct socket_protocol *protocol;
    struct mailbox mailbox;
    atomic_bool stopping;

    /* Owned by the thread while it runs. */
    struct list negotiating; /* oldest first */
    struct list admitted;

    /* Private. */
    pthread_t thread;
    bool running;
    int epoll_fd;
    struct watch mailbox_watch;
    struct message stop_message;
    struct list listeners;
    struct list closed; /* to be freed once no event can point to them */
    unsigned negotiating_count;
};

/* Call socket_server_done() even after a failure. */
int socket_server_init(struct socket_server *server, const struct socket_protocol *protocol);

/* Before socket_server_start(). The configuration must outlive the server. With `may_be_absent`, no
 * interface needs to have the address yet. */
int socket_server_listen(struct socket_server *server, const struct socket_listener_config *config,
                         bool may_be_absent, struct error *error);

int socket_server_start(struct socket_server *server);

/* Waits until no admitted peer is left, so the workers must still be running. */
void socket_server_stop(struct socket_server *server);

/* After socket_server_stop(). */
void socket_server_done(struct socket_server *server);

/* Takes epoll's events. A new peer awaits input. */
void socket_peer_await(struct socket_peer *peer, uint32_t events);

/* Ends the negotiation, and prepares the socket for a stream. */
int socket_peer_admit(struct socket_peer *peer);

/* Not while a worker has the peer. It is freed after the present batch of events. */
void socket_peer_close(struct socket_peer *peer);
