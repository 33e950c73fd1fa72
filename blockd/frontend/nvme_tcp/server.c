/* Admitting connections and closing them, on the server's thread. */
#include <errno.h>
#include <sys/epoll.h>

#include "blockd/frontend/nvme_tcp/internal.h"
#include "common/text.h"

enum {
    NEGOTIATION_MS = 30000,
    RETRY_MS = 50,
    /* A closed connection keeps its buffers while its IO is stuck in a pool. A session that has
     * this many gets no more connections. */
    MAX_CLOSING = 64,
};

static void log_end(const struct tcp_connection *connection, const char *reason)
{
    bool is_usual = text_equals(reason, TCP_HOST_HAS_LEFT);

    log_about(connection->peer.log_subject, is_usual ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
              "closed an NVMe connection from %s: %s", connection->peer.text, reason);
}

void tcp_close(struct tcp_connection *connection, const char *reason)
{
    bool is_admitted = connection->stage == TCP_ADMITTED;

    if (connection->stage == TCP_CLOSING)
        return;
    connection->stage = TCP_CLOSING;
    log_end(connection, reason);
    if (!is_admitted) {
        socket_peer_close(&connection->peer);
        return;
    }
    connection->session->closing_count++;
    /* A controller's IO queues retire before its admin queue, whose state they use. */
    connection->queue->commands->ops->remove(&connection->queue->nvme, false);
    channel_shut(&connection->peer.channel, SHUT_RDWR);
    tcp_queue_retire(connection->queue);
}

void tcp_disconnect(struct nvme_queue *queue, const char *reason)
{
    tcp_close(tcp_queue_of(queue)->connection, reason);
}

void tcp_queue_failed(struct message *message)
{
    const struct tcp_queue *queue = CONTAINER_OF(message, struct tcp_queue, failure_message);

    tcp_close(queue->connection, queue->failure);
}

void tcp_queue_returned(struct message *message)
{
    struct tcp_connection *connection =
        CONTAINER_OF(message, struct tcp_queue, return_message)->connection;

    connection->session->closing_count--;
    tcp_session_remove(connection);
    socket_peer_close(&connection->peer);
}

/* Once the queue has been added, a failure can only close it. */
static int join_session(struct tcp_connection *connection, const struct nvme_admission *admission)
{
    struct nvme_tcp_session *session = admission->transport_session;
    struct tcp_queue *queue = connection->queue;
    const struct nvme_ops *ops = queue->commands->ops;
    int r = session->closing_count < MAX_CLOSING ? ops->add(&queue->nvme, admission) : -EBUSY;

    TEXT_SET(connection->peer.log_subject, session->log_subject);
    if (r < 0) {
        log_warning_about(
            session->log_subject, "refused an NVMe queue from %s: %s", connection->peer.text,
            r == -EBUSY ? "the IO of its session's closed queues has not ended" : strerror(-r));
        return r;
    }
    r = tcp_slots_add_for_session(queue, admission->max_io_bytes)
            ?: socket_peer_admit(&connection->peer);
    if (r < 0) {
        ops->remove(&queue->nvme, false);
        tcp_close(connection, strerror(-r));
        return 0;
    }
    connection->stage = TCP_ADMITTED;
    queue->nvme.user = admission->user;
    tcp_session_add(session, connection);
    tcp_queue_lend(queue, session->ring);
    return 0;
}

/* A refused queue is told so and stays open, since the deadline of its negotiation will close it.
 */
void tcp_decide(struct tcp_connection *connection)
{
    struct nvme_tcp_server *server = tcp_server_of(connection);
    struct tcp_queue *queue = connection->queue;
    struct nvme_admission admission;
    int r = queue->commands->ops->admit(&queue->nvme, &admission)
                ?: join_session(connection, &admission);

    connection->is_undecided = r == -EINPROGRESS;
    if (connection->is_undecided) {
        server->retry_ms = server->retry_ms ?: monotonic_ms() + RETRY_MS;
    } else if (r < 0) {
        queue->awaits_admission = false;
        nvme_answer(&queue->first_slot.request, NVME_SPECIFIC(NVME_SC_CONNECT_CTRL_BUSY), 0);
        socket_peer_await(&connection->peer, EPOLLOUT);
    }
}

static void close_peer(struct socket_peer *peer, const char *reason)
{
    tcp_close(tcp_connection_of(peer), reason);
}

static void release_peer(struct socket_peer *peer)
{
    tcp_queue_free(tcp_connection_of(peer)->queue);
}

static void tick(struct socket_peer *peer)
{
    struct tcp_connection *connection = tcp_connection_of(peer);

    if (connection->stage != TCP_ADMITTED)
        return;
    const char *reason = stream_check_stall(&connection->queue->stream);
    if (reason)
        tcp_close(connection, reason);
    else if (++connection->ticks % TCP_TICKS_PER_CHECK == 0)
        tcp_queue_check(connection->queue);
}

static void retry_undecided(struct nvme_tcp_server *server)
{
    server->retry_ms = 0;
    list_for_each (struct tcp_connection, connection, &server->sockets.negotiating, peer.link) {
        if (connection->is_undecided)
            tcp_decide(connection);
    }
}

/* A host sends unanswered commands again after it has reconnected, so a stop waits for no answer.
 */
static uint64_t review(struct socket_server *sockets, uint64_t now_ms)
{
    struct nvme_tcp_server *server = CONTAINER_OF(sockets, struct nvme_tcp_server, sockets);

    if (sockets->stopping) {
        list_for_each (struct socket_peer, peer, &sockets->admitted, link)
            close_peer(peer, "the server is stopping");
    }
    if (server->retry_ms && now_ms >= server->retry_ms)
        retry_undecided(server);
    tcp_sessions_sweep(server, now_ms);
    return server->retry_ms ?: UINT64_MAX;
}

static const struct socket_protocol protocol = {
    .thread_name = "berth-nvme-tcp",
    .unknown_clients = "unknown NVMe hosts",
    .connection_bytes = sizeof(struct tcp_connection),
    .max_negotiating = NVME_TCP_MAX_NEGOTIATING,
    .negotiation_ms = NEGOTIATION_MS,
    .begin = tcp_negotiation_begin,
    .ready = tcp_negotiate,
    .close = close_peer,
    .release = release_peer,
    .tick = tick,
    .review = review,
};

int nvme_tcp_server_new(const struct nvme_tcp_ops *ops, void *context,
                        const struct nvme_config *commands, struct nvme_tcp_server **out)
{
    struct nvme_tcp_server *server = malloc(sizeof(*server));

    if (!server)
        return -ENOMEM;
    *server = (struct nvme_tcp_server){.ops = ops, .context = context, .commands = *commands};
    list_init(&server->open_sessions);
    list_init(&server->ending_sessions);
    int r = socket_server_init(&server->sockets, &protocol) ?: tcp_tls_init(server);
    if (r < 0) {
        nvme_tcp_server_free(server);
        return r;
    }
    *out = server;
    return 0;
}

struct socket_server *nvme_tcp_server_sockets(struct nvme_tcp_server *server)
{
    return &server->sockets;
}

void nvme_tcp_server_free(struct nvme_tcp_server *server)
{
    if (!server)
        return;
    socket_server_stop(&server->sockets);
    tcp_sessions_free(server);
    socket_server_done(&server->sockets);
    tls_policy_done(&server->tls);
    free(server);
}
