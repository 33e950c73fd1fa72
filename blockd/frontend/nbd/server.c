/* The listeners, the limits on connections, and the thread that enforces them. */
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "blockd/frontend/nbd/internal.h"
#include "common/file.h"
#include "common/text.h"
#include "quota/last_quarter.h"

enum {
    MAX_UNAUTHENTICATED = 128,
    MANY_FROM_ONE_SOURCE = MAX_UNAUTHENTICATED / 4,
    MAX_PER_ATTACHMENT = 16,
    PARTS_FOR_TENANTS = 4,
    STALL_SECONDS = 30,
    TICK_MS = 1000,
    FINISH_MS = 10000,
    KEEPALIVE_SECONDS = 10,
    UNIX_SEND_BUFFER_BYTES = 2 * 1024 * 1024,
};

struct listener {
    struct list link;
    struct nbd_server *server;
    const struct nbd_listener_config *config;
    struct watch watch;
    int fd;
};

bool nbd_server_has_room(struct nbd_server *server, const struct nbd_export *export)
{
    unsigned all = 0, of_tenant = 0, of_attachment = 0;

    list_for_each (struct nbd_connection, connection, &server->admitted, link) {
        all++;
        of_tenant += strcmp(connection->export.tenant_id, export->tenant_id) == 0;
        of_attachment += strcmp(connection->export.attachment_id, export->attachment_id) == 0;
    }
    return of_attachment < MAX_PER_ATTACHMENT &&
           of_tenant * PARTS_FOR_TENANTS < server->max_connections &&
           fair_amount_left(server->max_connections, all, of_tenant) > 0;
}

/* Do not call it while a worker has the connection. A NULL reason means an orderly end. */
void nbd_connection_close(struct nbd_connection *connection, const char *reason)
{
    struct nbd_server *server = connection->server;

    if (reason)
        log_info_about(connection->log_subject, "closed an NBD connection from %s%s%s: %s",
                       connection->peer, connection->transmission ? " to " : "",
                       connection->transmission ? connection->export.attachment_id : "", reason);
    if (!reason && connection->tls)
        gnutls_bye(connection->tls, GNUTLS_SHUT_WR);
    nbd_handshake_end(connection);
    close_fd(&connection->fd);
    list_remove(&connection->link);
    list_append(&server->closed, &connection->link);
}

void nbd_connection_returned(struct message *message)
{
    struct nbd_transmission *transmission =
        CONTAINER_OF(message, struct nbd_transmission, return_message);
    struct nbd_connection *connection = transmission->connection;

    connection->server->ops->leave(connection->server->context, connection->session);
    nbd_connection_close(connection, connection->cut_reason ?: transmission->failure);
}

static void cut(struct nbd_connection *connection, const char *reason)
{
    if (!connection->cut_reason)
        connection->cut_reason = reason;
    shutdown(connection->fd, SHUT_RDWR);
}

static void free_closed(struct nbd_server *server)
{
    list_for_each (struct nbd_connection, connection, &server->closed, link) {
        if (connection->tls)
            gnutls_deinit(connection->tls);
        nbd_transmission_free(connection->transmission);
        free(connection);
    }
    list_init(&server->closed);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* An idle connection may stay for ever, so only keepalives notice that its host has died. */
static void tune_socket(struct nbd_connection *connection, const union endpoint *peer)
{
    int fd = connection->fd;

    if (peer->any.sa_family == AF_UNIX) {
        snprintf(connection->peer, sizeof(connection->peer), "a Unix socket");
        set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER_BYTES);
        return;
    }
    endpoint_format(connection->peer, peer);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
}

/* The oldest unauthenticated connection is closed, so that silent connections cannot lock out real
 * clients. A source address that has many such connections displaces only its own. */
static struct nbd_connection *connection_to_displace(struct nbd_server *server,
                                                     const union endpoint *source)
{
    struct nbd_connection *oldest_own = NULL;
    unsigned own = 0;

    list_for_each (struct nbd_connection, connection, &server->unauthenticated, link) {
        if (endpoint_is_same_host(&connection->source, source) && own++ == 0)
            oldest_own = connection;
    }
    return own >= MANY_FROM_ONE_SOURCE
               ? oldest_own
               : list_first(&server->unauthenticated, struct nbd_connection, link);
}

static void accept_one(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    struct nbd_server *server = listener->server;
    union endpoint peer = {.ipv6 = {0}};
    socklen_t length = sizeof(peer);
    AUTO(close_fd) int fd = accept4(listener->fd, &peer.any, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct nbd_connection *connection = fd < 0 ? NULL : calloc(1, sizeof(*connection));

    if (!connection) {
        /* Out of descriptors or memory, the listener stays readable; the next tick resumes it. */
        if (errno != EAGAIN && errno != ECONNABORTED)
            watch_for(server->epoll_fd, listener->fd, watch, 0);
        return;
    }
    if (server->unauthenticated_count == MAX_UNAUTHENTICATED)
        nbd_connection_close(connection_to_displace(server, &peer),
                             "too many others are negotiating");
    TEXT_SET(connection->log_subject, "unknown NBD clients");
    connection->source = peer;
    connection->server = server;
    connection->fd = move_fd(&fd);
    tune_socket(connection, &peer);
    list_append(&server->unauthenticated, &connection->link);
    int r = nbd_handshake_begin(connection, listener->config->tls_required);
    if (r < 0)
        nbd_connection_close(connection, strerror(-r));
}

static bool has_stalled(atomic_int *seconds)
{
    int seen = atomic_load(seconds);

    return seen != NBD_NOT_WAITING && atomic_compare_exchange_strong(seconds, &seen, seen + 1) &&
           seen >= STALL_SECONDS;
}

static void tick(struct nbd_server *server, uint64_t now_ms)
{
    list_for_each (struct nbd_connection, connection, &server->unauthenticated, link) {
        if (now_ms >= nbd_handshake_deadline_ms(connection))
            nbd_connection_close(connection, "its negotiation took too long");
    }
    list_for_each (struct nbd_connection, connection, &server->admitted, link) {
        if (has_stalled(&connection->transmission->send_wait))
            cut(connection, "it does not read its replies");
        if (has_stalled(&connection->transmission->receive_wait))
            cut(connection, "it stopped in the middle of a request");
    }
    list_for_each (struct listener, listener, &server->listeners, link)
        watch_for(server->epoll_fd, listener->fd, &listener->watch, EPOLLIN);
}

static void close_listeners(struct nbd_server *server)
{
    list_for_each (struct listener, listener, &server->listeners, link) {
        if (listener->config->address.socket_path)
            unlink(listener->config->address.socket_path);
        close(listener->fd);
        free(listener);
    }
    list_init(&server->listeners);
}

/* A connection ends by itself once it has answered what it has read. */
static void close_all(struct nbd_server *server)
{
    close_listeners(server);
    list_for_each (struct nbd_connection, connection, &server->unauthenticated, link)
        nbd_connection_close(connection, "the server is stopping");
    list_for_each (struct nbd_connection, connection, &server->admitted, link) {
        shutdown(connection->fd, SHUT_RD);
        if (monotonic_ms() >= server->cut_all_ms)
            cut(connection, "the server is stopping");
    }
}

static void *server_thread(void *argument)
{
    struct nbd_server *server = argument;
    uint64_t tick_ms = 0;

    pthread_setname_np(pthread_self(), "berth-nbd");
    while (!server->stopping || !list_is_empty(&server->admitted)) {
        uint64_t now_ms = monotonic_ms();
        if (now_ms >= tick_ms) {
            tick(server, now_ms);
            tick_ms = now_ms + TICK_MS;
        }
        watch_dispatch(server->epoll_fd, tick_ms - now_ms);
        if (server->stopping)
            close_all(server);
        free_closed(server);
    }
    return NULL;
}

static void dispatch_messages(struct watch *watch)
{
    mailbox_dispatch(&CONTAINER_OF(watch, struct nbd_server, mailbox_watch)->mailbox);
}

int nbd_server_new(const struct nbd_server_ops *ops, void *context, unsigned max_connections,
                   struct nbd_server **out)
{
    struct nbd_server *server = malloc(sizeof(*server));

    if (!server)
        return -ENOMEM;
    *server =
        (struct nbd_server){.ops = ops, .context = context, .max_connections = max_connections};
    nbd_leases_init(&server->leases);
    list_init(&server->listeners);
    list_init(&server->unauthenticated);
    list_init(&server->admitted);
    list_init(&server->closed);
    int r = mailbox_init(&server->mailbox);
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (r == 0)
        r = watch_add(server->epoll_fd, server->mailbox.fd, &server->mailbox_watch,
                      dispatch_messages);
    if (r == 0)
        r = nbd_tls_init(server);
    if (r < 0) {
        nbd_server_free(server);
        return r;
    }
    *out = server;
    return 0;
}

int nbd_server_listen(struct nbd_server *server, const struct nbd_listener_config *config,
                      struct error *error)
{
    const char *path = config->address.socket_path;
    AUTO(close_fd) int fd = listen_on(&config->address, error);

    if (fd < 0)
        return fd;
    /* The export name is what lets a client in. A directory can keep users from trying. */
    if (path && chmod(path, 0666) < 0)
        return error_set(error, -errno, "cannot open %s to other users: %m", path);
    struct listener *listener = malloc(sizeof(*listener));
    if (!listener)
        return error_set(error, -ENOMEM, "out of memory");
    *listener = (struct listener){.server = server, .config = config, .fd = move_fd(&fd)};
    list_append(&server->listeners, &listener->link);
    int r = watch_add(server->epoll_fd, listener->fd, &listener->watch, accept_one);
    return r < 0 ? error_set(error, r, "cannot listen for NBD: %s", strerror(-r)) : 0;
}

int nbd_server_start(struct nbd_server *server)
{
    int r = -pthread_create(&server->thread, NULL, server_thread, server);

    server->running = r == 0;
    return r;
}

uint64_t nbd_server_ping(struct nbd_server *server)
{
    return mailbox_ping(&server->mailbox);
}

static void begin_stopping(struct message *message)
{
    struct nbd_server *server = CONTAINER_OF(message, struct nbd_server, stop_message);

    server->stopping = true;
    server->cut_all_ms = monotonic_ms() + FINISH_MS;
}

void nbd_server_free(struct nbd_server *server)
{
    if (!server)
        return;
    if (server->running) {
        mailbox_post(&server->mailbox, &server->stop_message, begin_stopping);
        pthread_join(server->thread, NULL);
    }
    close_listeners(server);
    if (server->credentials)
        gnutls_psk_free_server_credentials(server->credentials);
    mailbox_destroy(&server->mailbox);
    close_fd(&server->epoll_fd);
    free(server);
}
