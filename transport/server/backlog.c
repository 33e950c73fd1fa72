/* Requests for connections that wait for their queue pairs.
 *
 * A card takes up to a millisecond for each command on a queue pair, and after a restart tens of
 * thousands are asked for. If all paths advanced in step, none would be usable before the end. So
 * the oldest path goes first, except that no request waits until its client gives up. A client asks
 * for one connection at a time, so a path has at most one request here. */
#include <string.h>

#include "common/clock.h"
#include "transport/server/internal.h"

static void renew_deadline(struct path *path)
{
    path->deadline_ms = monotonic_ms() + path->server->config.handshake_timeout_ms;
}

void backlog_enter(struct path *path)
{
    struct list *younger = &path->server->backlog;

    while (younger->previous != &path->server->backlog &&
           CONTAINER_OF(younger->previous, struct path, backlog_link)->serial > path->serial)
        younger = younger->previous;
    list_append(younger, &path->backlog_link);
}

void backlog_add(struct path *path, struct rdma_cm_id *id)
{
    connection_init(&path->connections[path->accepted], path, id);
    path->has_request = true;
    path->request_due_ms = monotonic_ms() + path->protocol->patience_ms;
    path->deadline_ms = 0; /* the client is waiting for us */
    if (!path->is_accepting)
        backlog_enter(path);
}

static struct path *next_path(struct rtrs_server *server, uint64_t now_ms)
{
    struct path *oldest = list_first(&server->backlog, struct path, backlog_link);
    struct path *most_urgent = oldest;

    list_for_each (struct path, path, &server->backlog, backlog_link) {
        if (path->request_due_ms < most_urgent->request_due_ms)
            most_urgent = path;
    }
    return most_urgent->request_due_ms <= now_ms ? most_urgent : oldest;
}

static const char *explain(const struct path *path, int status)
{
    if (status == -EOPNOTSUPP && path->abilities)
        return "its device cannot serve the protocol";
    if (status == -E2BIG)
        return "the device's completion queues are too small for so many connections; lower the "
               "queue depth";
    return strerror(-status);
}

/* A path without a connection goes at once, while the request's ID still holds the device open. */
static void give_up(struct path *path, struct connection *connection, int status)
{
    const struct protocol *protocol = path->protocol;
    struct rdma_cm_id *id = connection->id;

    cm_log_rejection(id, explain(path, status));
    if (connection->qp)
        ibv_destroy_qp(connection->qp);
    if (path->accepted)
        path_close(path, "one of its connections could not be accepted");
    else
        path_free(path);
    protocol->reject(id, status);
}

static void accept_next(struct path *path)
{
    struct connection *connection = &path->connections[path->accepted];

    path->has_request = false;
    list_remove(&path->backlog_link);
    renew_deadline(path);
    int r = path->accepted ? 0 : device_get(path, connection->id->verbs);
    r = r ?: path->protocol->accept(connection);
    if (r < 0)
        give_up(path, connection, r);
}

bool backlog_work(struct rtrs_server *server, uint64_t until_ms)
{
    for (uint64_t now_ms; !list_is_empty(&server->backlog) && (now_ms = monotonic_ms()) < until_ms;)
        accept_next(next_path(server, now_ms));
    return !list_is_empty(&server->backlog);
}

void backlog_drop(struct path *path)
{
    if (!path->has_request)
        return;
    path->has_request = false;
    list_remove(&path->backlog_link);
    path->protocol->reject(path->connections[path->accepted].id, -ECONNRESET);
}
