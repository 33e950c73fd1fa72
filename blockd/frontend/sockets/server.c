#include "blockd/frontend/sockets/server.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

enum {
    KEEPALIVE_SECONDS = 10,
    UNIX_SEND_BUFFER_BYTES = 2 * 1024 * 1024,
};

struct listener {
    struct list link;
    struct socket_server *server;
    const struct socket_listener_config *config;
    struct watch watch;
    int fd;
};

void socket_peer_await(struct socket_peer *peer, uint32_t events)
{
    watch_for(peer->server->epoll_fd, peer->channel.fd, &peer->watch, events);
}

static void count_among_followers(const struct socket_peer *peer, int change)
{
    list_for_each (struct socket_peer, older, &peer->server->negotiating, link) {
        if (older == peer)
            break;
        if (endpoint_is_same_host(&older->source, &peer->source))
            older->follower_count += change;
    }
}

static void move_peer(struct socket_peer *peer, struct list *to)
{
    if (peer->is_negotiating) {
        count_among_followers(peer, -1);
        watch_remove(peer->server->epoll_fd, peer->channel.fd);
        peer->server->negotiating_count--;
    }
    peer->is_negotiating = false;
    list_remove(&peer->link);
    list_append(to, &peer->link);
}

int socket_peer_admit(struct socket_peer *peer)
{
    move_peer(peer, &peer->server->admitted);
    /* io_uring waits for a socket by itself. GnuTLS makes its own system calls, which must not
     * block. */
    return set_nonblocking(peer->channel.fd, peer->channel.tls);
}

void socket_peer_close(struct socket_peer *peer)
{
    move_peer(peer, &peer->server->closed);
    close_fd(&peer->channel.fd);
}

static void free_closed(struct socket_server *server)
{
    list_for_each (struct socket_peer, peer, &server->closed, link) {
        if (peer->channel.tls)
            gnutls_deinit(peer->channel.tls);
        server->protocol->release(peer);
        free(peer);
    }
    list_init(&server->closed);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* An idle connection may stay for ever, so only keepalives notice that its host has died. */
static void tune_socket(struct socket_peer *peer)
{
    int fd = peer->channel.fd;

    if (peer->source.any.sa_family == AF_UNIX) {
        TEXT_SET(peer->text, "a Unix socket");
        set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER_BYTES);
        return;
    }
    endpoint_format(peer->text, &peer->source);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
}

/* The address with the most peers that are negotiating loses its oldest, so that silent connections
 * cannot lock out real clients. */
static struct socket_peer *peer_to_displace(struct socket_server *server)
{
    struct socket_peer *chosen = list_first(&server->negotiating, struct socket_peer, link);

    list_for_each (struct socket_peer, peer, &server->negotiating, link) {
        if (peer->follower_count > chosen->follower_count)
            chosen = peer;
    }
    return chosen;
}

static void peer_ready(struct watch *watch)
{
    struct socket_peer *peer = CONTAINER_OF(watch, struct socket_peer, watch);

    if (peer->is_negotiating)
        peer->server->protocol->ready(peer);
}

static void begin_negotiation(struct socket_server *server, struct socket_peer *peer)
{
    const struct socket_protocol *protocol = server->protocol;

    if (server->negotiating_count == protocol->max_negotiating)
        protocol->close(peer_to_displace(server), "too many others are negotiating");
    TEXT_SET(peer->log_subject, protocol->unknown_clients);
    tune_socket(peer);
    peer->is_negotiating = true;
    peer->deadline_ms = monotonic_ms() + protocol->negotiation_ms;
    list_append(&server->negotiating, &peer->link);
    server->negotiating_count++;
    count_among_followers(peer, 1);
    int r = watch_add(server->epoll_fd, peer->channel.fd, &peer->watch, peer_ready)
                ?: protocol->begin(peer);
    if (r < 0)
        protocol->close(peer, strerror(-r));
    else
        protocol->ready(peer);
}

static void accept_one(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    struct socket_server *server = listener->server;
    union endpoint source = {.ipv6 = {0}};
    socklen_t length = sizeof(source);
    AUTO(close_fd)
    int fd = accept4(listener->fd, &source.any, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct socket_peer *peer = fd < 0 ? NULL : calloc(1, server->protocol->connection_bytes);

    if (!peer) {
        /* Out of descriptors or memory, the listener stays readable; the next tick resumes it. */
        if (errno != EAGAIN && errno != ECONNABORTED)
            watch_for(server->epoll_fd, listener->fd, watch, 0);
        return;
    }
    peer->server = server;
    peer->listener = listener->config;
    peer->source = source;
    peer->channel.fd = move_fd(&fd);
    begin_negotiation(server, peer);
}

static void tick(struct socket_server *server, uint64_t now_ms)
{
    list_for_each (struct socket_peer, peer, &server->negotiating, link) {
        if (now_ms >= peer->deadline_ms)
            server->protocol->close(peer, "its negotiation took too long");
    }
    list_for_each (struct socket_peer, peer, &server->admitted, link)
        server->protocol->tick(peer);
    list_for_each (struct listener, listener, &server->listeners, link)
        watch_for(server->epoll_fd, listener->fd, &listener->watch, EPOLLIN);
}

static void close_listeners(struct socket_server *server)
{
    list_for_each (struct listener, listener, &server->listeners, link) {
        if (listener->config->address.socket_path)
            unlink(listener->config->address.socket_path);
        close(listener->fd);
        free(listener);
    }
    list_init(&server->listeners);
}

static void turn_away_newcomers(struct socket_server *server)
{
    close_listeners(server);
    list_for_each (struct socket_peer, peer, &server->negotiating, link)
        server->protocol->close(peer, "the server is stopping");
}

static void *server_thread(void *argument)
{
    struct socket_server *server = argument;
    uint64_t tick_ms = 0, review_ms = 0;

    pthread_setname_np(pthread_self(), server->protocol->thread_name);
    while (!server->stopping || !list_is_empty(&server->admitted)) {
        uint64_t now_ms = monotonic_ms();
        if (now_ms >= tick_ms) {
            tick(server, now_ms);
            tick_ms = now_ms + SOCKET_TICK_MS;
        }
        watch_dispatch(server->epoll_fd, MIN(tick_ms, MAX(review_ms, now_ms)) - now_ms);
        if (server->stopping)
            turn_away_newcomers(server);
        review_ms = server->protocol->review(server, monotonic_ms());
        free_closed(server);
    }
    return NULL;
}

static void dispatch_messages(struct watch *watch)
{
    mailbox_dispatch(&CONTAINER_OF(watch, struct socket_server, mailbox_watch)->mailbox);
}

int socket_server_init(struct socket_server *server, const struct socket_protocol *protocol)
{
    *server = (struct socket_server){.protocol = protocol};
    list_init(&server->listeners);
    list_init(&server->negotiating);
    list_init(&server->admitted);
    list_init(&server->closed);
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return mailbox_init(&server->mailbox)
               ?: watch_add(server->epoll_fd, server->mailbox.fd, &server->mailbox_watch,
                            dispatch_messages);
}

int socket_server_listen(struct socket_server *server, const struct socket_listener_config *config,
                         bool may_be_absent, struct error *error)
{
    const char *path = config->address.socket_path;
    struct listen_address address = config->address;

    address.may_be_absent = may_be_absent;
    AUTO(close_fd) int fd = listen_on(&address, error);
    if (fd < 0)
        return fd;
    /* A credential is what lets a client in. A directory can keep users from trying. */
    if (path && chmod(path, 0666) < 0)
        return error_set(error, -errno, "cannot open %s to other users: %m", path);
    struct listener *listener = malloc(sizeof(*listener));
    if (!listener)
        return error_set(error, -ENOMEM, "out of memory");
    *listener = (struct listener){.server = server, .config = config, .fd = move_fd(&fd)};
    list_append(&server->listeners, &listener->link);
    int r = watch_add(server->epoll_fd, listener->fd, &listener->watch, accept_one);
    return r < 0 ? error_set(error, r, "cannot watch a listener: %s", strerror(-r)) : 0;
}

int socket_server_start(struct socket_server *server)
{
    int r = -pthread_create(&server->thread, NULL, server_thread, server);

    server->running = r == 0;
    return r;
}

static void begin_stopping(struct message *message)
{
    CONTAINER_OF(message, struct socket_server, stop_message)->stopping = true;
}

void socket_server_stop(struct socket_server *server)
{
    if (!server->running)
        return;
    mailbox_post(&server->mailbox, &server->stop_message, begin_stopping);
    pthread_join(server->thread, NULL);
}

void socket_server_done(struct socket_server *server)
{
    close_listeners(server);
    mailbox_destroy(&server->mailbox);
    close_fd(&server->epoll_fd);
}
