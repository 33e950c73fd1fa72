/* The limits on admitted connections, and how they end. */
#include <string.h>

#include "blockd/frontend/nbd/internal.h"
#include "quota/last_quarter.h"

enum {
    MAX_NEGOTIATING = 128,
    NEGOTIATION_MS = 10000,
    MAX_PER_ATTACHMENT = 16,
    PARTS_FOR_TENANTS = 4,
    FINISH_MS = 10000,
};

bool nbd_server_has_room(struct nbd_server *server, const struct nbd_export *export)
{
    unsigned all = 0, of_tenant = 0, of_attachment = 0;

    list_for_each (struct nbd_connection, connection, &server->sockets.admitted, peer.link) {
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
    struct socket_peer *peer = &connection->peer;

    if (reason)
        log_info_about(peer->log_subject, "closed an NBD connection from %s%s%s: %s", peer->text,
                       connection->transmission ? " to " : "",
                       connection->transmission ? connection->export.attachment_id : "", reason);
    if (!reason && peer->channel.tls)
        gnutls_bye(peer->channel.tls, GNUTLS_SHUT_WR);
    nbd_handshake_end(connection);
    socket_peer_close(peer);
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
    channel_shut(&connection->peer.channel, SHUT_RDWR);
}

static void close_peer(struct socket_peer *peer, const char *reason)
{
    nbd_connection_close(nbd_connection_of(peer), reason);
}

static void release_peer(struct socket_peer *peer)
{
    nbd_transmission_free(nbd_connection_of(peer)->transmission);
}

static void cut_if_stalled(struct socket_peer *peer)
{
    const char *reason = stream_check_stall(&nbd_connection_of(peer)->transmission->stream);

    if (reason)
        cut(nbd_connection_of(peer), reason);
}

/* A connection ends by itself once it has answered what it has read. */
static uint64_t finish_if_stopping(struct socket_server *sockets, uint64_t now_ms)
{
    struct nbd_server *server = CONTAINER_OF(sockets, struct nbd_server, sockets);

    if (!sockets->stopping)
        return UINT64_MAX;
    server->cut_all_ms = server->cut_all_ms ?: now_ms + FINISH_MS;
    list_for_each (struct socket_peer, peer, &sockets->admitted, link) {
        channel_shut(&peer->channel, SHUT_RD);
        if (now_ms >= server->cut_all_ms)
            cut(nbd_connection_of(peer), "the server is stopping");
    }
    return UINT64_MAX;
}

static const struct socket_protocol protocol = {
    .thread_name = "berth-nbd",
    .unknown_clients = "unknown NBD clients",
    .connection_bytes = sizeof(struct nbd_connection),
    .max_negotiating = MAX_NEGOTIATING,
    .negotiation_ms = NEGOTIATION_MS,
    .begin = nbd_handshake_begin,
    .ready = nbd_handshake_go_on,
    .close = close_peer,
    .release = release_peer,
    .tick = cut_if_stalled,
    .review = finish_if_stopping,
};

int nbd_server_new(const struct nbd_server_ops *ops, void *context, unsigned max_connections,
                   struct nbd_server **out)
{
    struct nbd_server *server = malloc(sizeof(*server));

    if (!server)
        return -ENOMEM;
    *server =
        (struct nbd_server){.ops = ops, .context = context, .max_connections = max_connections};
    nbd_leases_init(&server->leases);
    int r = socket_server_init(&server->sockets, &protocol) ?: nbd_tls_init(server);
    if (r < 0) {
        nbd_server_free(server);
        return r;
    }
    *out = server;
    return 0;
}

struct socket_server *nbd_server_sockets(struct nbd_server *server)
{
    return &server->sockets;
}

void nbd_server_free(struct nbd_server *server)
{
    if (!server)
        return;
    socket_server_stop(&server->sockets);
    socket_server_done(&server->sockets);
    tls_policy_done(&server->tls);
    free(server);
}
