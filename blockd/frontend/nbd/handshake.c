/* Moves a negotiation's bytes without blocking, and hands the connection to a worker at its end. It
 * never reads ahead, so nothing that was sent in the clear can pass for part of the TLS stream. */
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "blockd/frontend/nbd/internal.h"

enum {
    MAX_OPTIONS = 64
};

enum stage {
    STAGE_REPLY,
    STAGE_CLIENT_FLAGS,
    STAGE_OPTION_HEADER,
    STAGE_OPTION_DATA,
    STAGE_TLS,
    STAGE_DONE,
};

struct nbd_handshake {
    struct nbd_connection *connection;
    struct nbd_negotiation negotiation;
    enum stage stage, after_reply;
    size_t moved_bytes; /* in this stage */
    unsigned option_count;
    const char *ending; /* why it is closed once the reply has been sent */
    char tls_failure[192];
    uint32_t client_flags;
    struct nbd_option_header header;
    uint8_t data[NBD_MAX_OPTION_BYTES];
};

static int find_export(struct nbd_negotiation *negotiation, const char *name)
{
    struct nbd_connection *connection =
        CONTAINER_OF(negotiation, struct nbd_handshake, negotiation)->connection;
    struct nbd_server *server = connection->server;
    struct nbd_export *export = &negotiation->export;
    int r = server->ops->find(server->context, name, export);
    const char *reason = "its export name is wrong or detached";

    if (r == 0)
        memcpy(connection->peer.log_subject, export->tenant_id, sizeof(export->tenant_id));
    if (r == 0 && connection->peer.channel.tls &&
        !nbd_tls_is_for(connection, export->attachment_id)) {
        r = -ENOENT;
        reason = "its TLS key is another attachment's";
    } else if (r == 0 && !nbd_server_has_room(server, export)) {
        r = -EUSERS;
        reason = "there are too many connections";
    } else if (r == 0) {
        r = server->ops->check(server->context, export->attachment_id);
        reason = r == -EDQUOT ? "its tenant's quota of sessions is used up" : reason;
    }
    if (r < 0)
        log_warning_about(connection->peer.log_subject, "refused an NBD client at %s: %s",
                          connection->peer.text, reason);
    return r;
}

static void enter(struct nbd_handshake *handshake, enum stage stage)
{
    handshake->stage = stage;
    handshake->moved_bytes = 0;
}

static void reply_and_go_on(struct nbd_handshake *handshake, enum nbd_next next)
{
    static const enum stage stages[] = {
        [NBD_NEXT_OPTION] = STAGE_OPTION_HEADER,
        [NBD_NEXT_TLS] = STAGE_TLS,
        [NBD_NEXT_TRANSMISSION] = STAGE_DONE,
        [NBD_NEXT_CLOSE] = STAGE_DONE,
    };

    if (next == NBD_NEXT_CLOSE)
        handshake->ending = "the negotiation ended without an export";
    handshake->after_reply = stages[next];
    enter(handshake, STAGE_REPLY);
}

/* Returns 0 once all the bytes of this stage have been sent or received. */
static int move(struct nbd_handshake *handshake, void *bytes, size_t count)
{
    const struct channel *channel = &handshake->connection->peer.channel;

    while (handshake->moved_bytes < count) {
        char *rest = (char *)bytes + handshake->moved_bytes;
        size_t left = count - handshake->moved_bytes;
        ssize_t moved = handshake->stage == STAGE_REPLY ? channel_try_send(channel, rest, left)
                                                        : channel_try_receive(channel, rest, left);
        if (moved <= 0)
            return moved ?: -ECONNRESET;
        handshake->moved_bytes += moved;
    }
    return 0;
}

static int take_header(struct nbd_handshake *handshake)
{
    int r = move(handshake, &handshake->header, sizeof(handshake->header));

    if (r < 0)
        return r;
    if (be64toh(handshake->header.magic) != NBD_OPTION_MAGIC)
        return -EPROTO;
    if (be32toh(handshake->header.bytes) > sizeof(handshake->data) ||
        ++handshake->option_count > MAX_OPTIONS)
        return -EMSGSIZE;
    enter(handshake, STAGE_OPTION_DATA);
    return 0;
}

static int take_data(struct nbd_handshake *handshake)
{
    size_t bytes = be32toh(handshake->header.bytes);
    int r = move(handshake, handshake->data, bytes);

    if (r == 0)
        reply_and_go_on(handshake,
                        nbd_take_option(&handshake->negotiation, be32toh(handshake->header.option),
                                        handshake->data, bytes));
    return r;
}

static int shake_hands_over_tls(struct nbd_handshake *handshake)
{
    struct nbd_connection *connection = handshake->connection;
    int code, r = channel_shake_hands(&connection->peer.channel, &connection->server->tls, &code);

    if (r == -EKEYREJECTED)
        snprintf(handshake->tls_failure, sizeof(handshake->tls_failure),
                 "its TLS handshake failed: %s", nbd_tls_explain(connection, code));
    if (r == 0)
        enter(handshake, STAGE_OPTION_HEADER);
    return r;
}

static int step(struct nbd_handshake *handshake)
{
    struct nbd_negotiation *negotiation = &handshake->negotiation;
    int r;

    switch (handshake->stage) {
    case STAGE_REPLY:
        r = move(handshake, negotiation->reply, negotiation->reply_bytes);
        if (r == 0)
            enter(handshake, handshake->after_reply);
        return r;
    case STAGE_CLIENT_FLAGS:
        r = move(handshake, &handshake->client_flags, sizeof(handshake->client_flags));
        if (r == 0)
            reply_and_go_on(handshake,
                            nbd_take_client_flags(negotiation, be32toh(handshake->client_flags)));
        return r;
    case STAGE_OPTION_HEADER:
        return take_header(handshake);
    case STAGE_OPTION_DATA:
        return take_data(handshake);
    default:
        return shake_hands_over_tls(handshake);
    }
}

static const char *explain(const struct nbd_handshake *handshake, int status)
{
    switch (status) {
    case -EPROTO:
        return "it does not speak NBD";
    case -EMSGSIZE:
        return "its options are too long or too many";
    case -EKEYREJECTED:
        return handshake->tls_failure;
    case -ECONNRESET:
    case -EPIPE:
        return "it left during the negotiation";
    default:
        return strerror(-status);
    }
}

/* There was room when the export was named, but other connections may have taken it while the reply
 * waited. */
static void admit(struct nbd_connection *connection, const struct nbd_negotiation *agreed)
{
    struct nbd_server *server = connection->server;

    connection->export = agreed->export;
    int r = nbd_server_has_room(server, &agreed->export) ? nbd_transmission_new(connection, agreed)
                                                         : -EUSERS;
    nbd_handshake_end(connection);
    r = r ?: socket_peer_admit(&connection->peer);
    if (r == 0)
        r = server->ops->join(server->context, connection->export.attachment_id,
                              &connection->transmission->user, &connection->session);
    if (r < 0) {
        nbd_connection_close(connection, strerror(-r));
        return;
    }
    log_debug("admitted an NBD client at %s to %s", connection->peer.text,
              connection->export.attachment_id);
}

void nbd_handshake_go_on(struct socket_peer *peer)
{
    struct nbd_connection *connection = nbd_connection_of(peer);
    struct nbd_handshake *handshake = connection->handshake;
    int r = 0;

    while (r == 0 && handshake->stage != STAGE_DONE)
        r = step(handshake);
    if (r == -EAGAIN) {
        bool writing = handshake->stage == STAGE_TLS
                           ? gnutls_record_get_direction(peer->channel.tls)
                           : handshake->stage == STAGE_REPLY;
        socket_peer_await(peer, writing ? EPOLLOUT : EPOLLIN);
    } else if (r < 0 || handshake->ending) {
        nbd_connection_close(connection, handshake->ending ?: explain(handshake, r));
    } else {
        admit(connection, &handshake->negotiation);
    }
}

int nbd_handshake_begin(struct socket_peer *peer)
{
    struct nbd_connection *connection = nbd_connection_of(peer);
    struct nbd_handshake *handshake = calloc(1, sizeof(*handshake));

    if (!handshake)
        return -ENOMEM;
    handshake->connection = connection;
    handshake->negotiation.find = find_export;
    handshake->negotiation.tls_required = peer->listener->tls_required;
    handshake->after_reply = STAGE_CLIENT_FLAGS;
    nbd_greet(&handshake->negotiation);
    connection->server = CONTAINER_OF(peer->server, struct nbd_server, sockets);
    connection->handshake = handshake;
    return 0;
}

void nbd_handshake_end(struct nbd_connection *connection)
{
    if (!connection->handshake)
        return;
    explicit_bzero(connection->handshake, sizeof(*connection->handshake));
    free(connection->handshake);
    connection->handshake = NULL;
}
