/* A connection until it is admitted: its TLS handshake, and then its PDUs, which the server's
 * thread moves without blocking. */
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "blockd/frontend/nvme_tcp/internal.h"

/* A key of SHA-256 goes with this one cipher. The ephemeral exchange keeps a key that leaks later
 * from decrypting recorded traffic. */
#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:-KX-ALL:+ECDHE-PSK:+DHE-PSK"

enum {
    TLS_HANDSHAKE_RECORD = 0x16,
    RECEIVES_PER_TURN = 4,
    /* The kernel would keep megabytes. */
    MAX_UNACKNOWLEDGED_BYTES = 64 * 1024,
};

static int find_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    struct tcp_connection *connection =
        CONTAINER_OF(gnutls_session_get_ptr(session), struct tcp_connection, peer.channel);
    const struct nvme_tcp_server *server = tcp_server_of(connection);
    struct nvme_queue *queue = &connection->queue->nvme;
    uint8_t found[NVME_TLS_KEY_BYTES];

    connection->key_refusal = "its key's identity does not begin with NVMe1R01, or is malformed";
    if (!nvme_tls_read_identity(identity, &connection->identity))
        return -1;
    connection->key_refusal = "its key is wrong, or has been replaced";
    if (server->ops->find_key(server->context, &connection->identity, found,
                              &queue->key_generation) < 0)
        return -1;
    connection->key_refusal = NULL;
    queue->key_subsystem = connection->identity.subsystem_nqn;
    *key = (gnutls_datum_t){gnutls_malloc(sizeof(found)), sizeof(found)};
    if (key->data)
        memcpy(key->data, found, sizeof(found));
    explicit_bzero(found, sizeof(found));
    return key->data ? 0 : -1;
}

/* Linux resets its controller if it gets a KeyUpdate. */
int tcp_tls_init(struct nvme_tcp_server *server)
{
    return tls_policy_init(&server->tls, PRIORITIES, GNUTLS_NO_AUTO_REKEY, find_key);
}

int tcp_negotiation_begin(struct socket_peer *peer)
{
    struct tcp_connection *connection = tcp_connection_of(peer);

    return tcp_queue_new(connection, &tcp_server_of(connection)->commands);
}

/* An ICReq begins with a zero, so the first byte tells whether the host uses TLS. */
static void look_at_first_byte(struct tcp_connection *connection)
{
    uint8_t first;
    ssize_t got = recv(connection->peer.channel.fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);

    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        tcp_close(connection, TCP_HOST_HAS_LEFT);
    else if (first == TLS_HANDSHAKE_RECORD)
        connection->stage = TCP_SHAKING_HANDS;
    else if (connection->peer.listener->tls_required)
        tcp_close(connection, "it does not use TLS; connect with the session's TLS key or, on a "
                              "private network, listen with ,tls=optional");
    else
        connection->stage = TCP_NEGOTIATING;
}

static void shake_hands(struct tcp_connection *connection)
{
    struct channel *channel = &connection->peer.channel;
    int code, r = channel_shake_hands(channel, &tcp_server_of(connection)->tls, &code);
    char reason[192];

    if (r == -EAGAIN) {
        socket_peer_await(&connection->peer,
                          gnutls_record_get_direction(channel->tls) ? EPOLLOUT : EPOLLIN);
    } else if (r == -EKEYREJECTED) {
        snprintf(reason, sizeof(reason), "its TLS handshake failed: %s",
                 connection->key_refusal
                     ?: channel_explain_handshake(code, connection->queue->nvme.key_subsystem));
        tcp_close(connection, reason);
    } else if (r < 0) {
        tcp_close(connection, strerror(-r));
    } else {
        connection->stage = TCP_NEGOTIATING;
    }
}

static int receive(struct tcp_queue *queue)
{
    bool is_payload;
    const struct iovec into = tcp_input_space(queue, &is_payload);
    ssize_t got = channel_try_receive(queue->stream.channel, into.iov_base, into.iov_len);

    if (got > 0)
        tcp_received(queue, got);
    else if (got == 0)
        tcp_fail(queue, TCP_HOST_HAS_LEFT);
    return MIN(got, 0);
}

/* Goes on until it has to wait for the socket or for admission. Returns the events to await. */
static uint32_t exchange_pdus(struct tcp_queue *queue)
{
    for (unsigned receives = 0;;) {
        tcp_take_input(queue);
        bool is_sending = tcp_has_output(queue);
        if (is_sending &&
            channel_unacknowledged_bytes(queue->stream.channel) > MAX_UNACKNOWLEDGED_BYTES)
            tcp_fail(queue, STREAM_DOES_NOT_READ);
        if (queue->failure || (queue->awaits_admission && !is_sending))
            return EPOLLRDHUP;
        if (!is_sending && ++receives > RECEIVES_PER_TURN &&
            !channel_has_decrypted(queue->stream.channel))
            return EPOLLIN;
        int r = is_sending ? stream_try_send(&queue->stream) : receive(queue);
        if (r == -EAGAIN)
            return is_sending ? EPOLLOUT : EPOLLIN;
        if (r < 0)
            tcp_fail(queue, "the connection broke");
    }
}

static void serve(struct tcp_connection *connection)
{
    struct tcp_queue *queue = connection->queue;
    uint32_t events = exchange_pdus(queue);

    if (queue->failure) {
        tcp_close(connection, queue->failure);
        return;
    }
    socket_peer_await(&connection->peer, events);
    connection->is_undecided = events == EPOLLRDHUP;
    if (connection->is_undecided)
        tcp_decide(connection);
}

void tcp_negotiate(struct socket_peer *peer)
{
    struct tcp_connection *connection = tcp_connection_of(peer);

    if (connection->is_undecided)
        tcp_close(connection, TCP_HOST_HAS_LEFT);
    if (connection->stage == TCP_NEW)
        look_at_first_byte(connection);
    if (connection->stage == TCP_SHAKING_HANDS)
        shake_hands(connection);
    if (connection->stage == TCP_NEGOTIATING)
        serve(connection);
}
