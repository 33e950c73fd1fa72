/* What each session's connections hold, and the end of a session. */
#include <errno.h>

#include "blockd/frontend/nvme_tcp/internal.h"

static void session_added(struct message *message)
{
    struct nvme_tcp_session *session = CONTAINER_OF(message, struct nvme_tcp_session, new_message);

    list_append(&session->server->open_sessions, &session->link);
}

int nvme_tcp_session_new(struct nvme_tcp_server *server, struct ring *ring, void *user,
                         const char *log_subject, struct nvme_tcp_session **out)
{
    struct nvme_tcp_session *session = malloc(sizeof(*session));

    if (!session)
        return -ENOMEM;
    *session = (struct nvme_tcp_session){server, ring, user, .log_subject = log_subject};
    list_init(&session->connections);
    mailbox_post(&server->sockets.mailbox, &session->new_message, session_added);
    *out = session;
    return 0;
}

static void session_ending(struct message *message)
{
    struct nvme_tcp_session *session = CONTAINER_OF(message, struct nvme_tcp_session, end_message);

    session->deadline_ms = monotonic_ms() + session->linger_ms;
    list_remove(&session->link);
    list_append(&session->server->ending_sessions, &session->link);
}

void nvme_tcp_session_end(struct nvme_tcp_session *session, uint32_t linger_ms)
{
    session->linger_ms = linger_ms;
    mailbox_post(&session->server->sockets.mailbox, &session->end_message, session_ending);
}

static void report_usage(const struct nvme_tcp_session *session)
{
    session->server->ops->usage_changed(session->server->context, session->user, &session->usage);
}

void tcp_session_add(struct nvme_tcp_session *session, struct tcp_connection *connection)
{
    connection->session = session;
    list_append(&session->connections, &connection->session_link);
    session->usage.connections++;
    session->usage.buffer_bytes += connection->queue->buffer_bytes;
    report_usage(session);
}

void tcp_session_remove(struct tcp_connection *connection)
{
    struct nvme_tcp_session *session = connection->session;

    list_remove(&connection->session_link);
    session->usage.connections--;
    session->usage.buffer_bytes -= connection->queue->buffer_bytes;
    report_usage(session);
}

void tcp_sessions_sweep(struct nvme_tcp_server *server, uint64_t now_ms)
{
    list_for_each (struct nvme_tcp_session, session, &server->ending_sessions, link) {
        if (!session->usage.connections) {
            list_remove(&session->link);
            server->ops->session_ended(server->context, session->user);
            free(session);
        } else if (now_ms >= session->deadline_ms) {
            list_for_each (struct tcp_connection, connection, &session->connections, session_link)
                tcp_close(connection, "its session has ended");
        }
    }
}

void tcp_sessions_free(struct nvme_tcp_server *server)
{
    mailbox_dispatch(&server->sockets.mailbox);
    tcp_sessions_sweep(server, 0);
    list_for_each (struct nvme_tcp_session, session, &server->open_sessions, link)
        free(session);
}
