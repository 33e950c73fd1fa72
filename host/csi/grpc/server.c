#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/log_limit.h"
#include "common/net/listener.h"
#include "common/os/resource_limit.h"
#include "host/csi/grpc/connection.h"

enum {
    LAST_CALLS_MS = 2000,
    ACCEPT_PAUSE_MS = 100,
};

struct grpc_server {
    struct dispatcher dispatcher;
    const char *socket_path;
    int listener;
    pthread_t thread;
    atomic_bool is_stopping;
    struct connection *connections[GRPC_CONNECTIONS_MAX];
    size_t connection_count;
};

static void accept_connection(struct grpc_server *server)
{
    int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0) {
        /* If we are out of descriptors, the listener stays readable, so pause in order not to
         * spin. */
        poll(NULL, 0, errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
        return;
    }
    struct connection *connection = connection_new(&server->dispatcher, fd);
    if (connection)
        server->connections[server->connection_count++] = connection;
    if (server->connection_count == GRPC_CONNECTIONS_MAX)
        log_warning_about("connections", "further clients have to wait: there are %d",
                          GRPC_CONNECTIONS_MAX);
}

static void drop_connection(struct grpc_server *server, size_t index)
{
    connection_free(server->connections[index]);
    server->connections[index] = server->connections[--server->connection_count];
}

static void poll_once(struct grpc_server *server)
{
    struct pollfd watched[GRPC_CONNECTIONS_MAX + 2];
    size_t count = server->connection_count;

    for (size_t i = 0; i < count; i++)
        watched[i] = connection_interest(server->connections[i]);
    watched[count] =
        (struct pollfd){count < GRPC_CONNECTIONS_MAX ? server->listener : -1, .events = POLLIN};
    watched[count + 1] = (struct pollfd){server->dispatcher.finished.fd, .events = POLLIN};
    if (poll(watched, count + 2, -1) <= 0)
        return;
    mailbox_dispatch(&server->dispatcher.finished);
    for (size_t i = count; i--;) {
        if (watched[i].revents && !connection_work(server->connections[i]))
            drop_connection(server, i);
    }
    if (watched[count].revents)
        accept_connection(server);
}

static void *serve(void *argument)
{
    struct grpc_server *server = argument;

    while (!server->is_stopping)
        poll_once(server);
    return NULL;
}

static void server_free(struct grpc_server *server)
{
    close_fd(&server->listener);
    mailbox_destroy(&server->dispatcher.finished);
    free(server);
}

int grpc_server_start(const char *socket_path, grpc_handler *handle, void *context,
                      struct grpc_server **out, struct error *error)
{
    AUTO(close_fd) int fd = listen_on(&(struct listen_address){.socket_path = socket_path}, error);
    struct grpc_server *server = fd < 0 ? NULL : malloc(sizeof(*server));

    if (!server)
        return fd < 0 ? fd : error_set(error, -ENOMEM, "out of memory");
    raise_to_hard_limit(RLIMIT_NOFILE);
    *server =
        (struct grpc_server){{handle, .context = context}, socket_path, .listener = move_fd(&fd)};
    int r = mailbox_init(&server->dispatcher.finished)
                ?: -pthread_create(&server->thread, NULL, serve, server);
    if (r < 0) {
        server_free(server);
        return error_set(error, r, "cannot start serving: %s", strerror(-r));
    }
    *out = server;
    return 0;
}

bool grpc_server_stop(struct grpc_server *server)
{
    struct dispatcher *dispatcher = &server->dispatcher;
    uint64_t deadline_ms = monotonic_ms() + LAST_CALLS_MS;

    server->is_stopping = true;
    mailbox_wake(&dispatcher->finished);
    pthread_join(server->thread, NULL);
    unlink(server->socket_path);
    close_fd(&server->listener);
    while (server->connection_count)
        drop_connection(server, 0);
    for (uint64_t now_ms; dispatcher->call_count && (now_ms = monotonic_ms()) < deadline_ms;) {
        poll(&(struct pollfd){dispatcher->finished.fd, .events = POLLIN}, 1, deadline_ms - now_ms);
        mailbox_dispatch(&dispatcher->finished);
    }
    if (dispatcher->call_count)
        return false;
    server_free(server);
    return true;
}
