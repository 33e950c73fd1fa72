/* A connection's state on its worker, with its requests and their buffers. */
#include <sys/mman.h>

#include "blockd/frontend/nbd/internal.h"
#include "common/os/pages.h"

static struct nbd_transmission *transmission_of(struct attachment_user *user)
{
    return CONTAINER_OF(user, struct nbd_transmission, user);
}

static void joined(struct attachment_user *user)
{
    transmission_of(user)->stream.ring = user->ring;
    nbd_make_progress(transmission_of(user));
}

static void evicted(struct attachment_user *user)
{
    nbd_fail(transmission_of(user), "its attachment was detached");
    nbd_make_progress(transmission_of(user));
}

static void received(struct stream *stream, ssize_t count)
{
    struct nbd_transmission *transmission = nbd_transmission_of(stream);

    if (count < 0)
        nbd_fail(transmission, "the connection broke");
    else if (count > 0)
        nbd_received(transmission, count);
    /* A client that closes without NBD_CMD_DISC has died, and its waiting writes must not land much
     * later. */
    if (count == 0 && !transmission->connection->server->sockets.stopping)
        nbd_abandon_requests(transmission);
    transmission->ending |= count == 0;
    nbd_make_progress(transmission);
}

static void send_ended(struct stream *stream, bool has_failed)
{
    if (has_failed)
        nbd_fail(nbd_transmission_of(stream), "the connection broke");
    nbd_make_progress(nbd_transmission_of(stream));
}

static const struct stream_ops stream_ops = {received, nbd_gather_replies, nbd_release_sent,
                                             send_ended};

int nbd_transmission_new(struct nbd_connection *connection, const struct nbd_negotiation *agreed)
{
    struct nbd_transmission *transmission = pages_map(sizeof(*transmission));

    if (!transmission)
        return -ENOMEM;
    connection->transmission = transmission;
    transmission->connection = connection;
    transmission->user.joined = joined;
    transmission->user.evicted = evicted;
    transmission->structured = agreed->structured;
    transmission->allocation = agreed->allocation;
    stream_init(&transmission->stream, &stream_ops, &connection->peer.channel);
    list_init(&transmission->replies);
    list_init(&transmission->unused);
    for (size_t i = 0; i < NBD_QUEUE_DEPTH; i++) {
        transmission->requests[i].transmission = transmission;
        list_init(&transmission->requests[i].buffer_link);
        list_append(&transmission->unused, &transmission->requests[i].link);
    }
    return nbd_buffers_init(transmission);
}

void nbd_transmission_free(struct nbd_transmission *transmission)
{
    if (!transmission)
        return;
    nbd_buffers_done(transmission);
    munmap(transmission, sizeof(*transmission));
}

/* Returns NULL until enough earlier replies have been sent. */
struct nbd_request *nbd_request_take(struct nbd_transmission *transmission, uint32_t buffer_bytes)
{
    struct nbd_request *request = list_first(&transmission->unused, struct nbd_request, link);

    if (!request ||
        (buffer_bytes && !nbd_buffers_place(request, roundup(buffer_bytes, PAGE_BYTES))))
        return NULL;
    list_remove(&request->link);
    return request;
}

void nbd_request_release(struct nbd_request *request)
{
    list_remove(&request->link);
    list_remove(&request->buffer_link);
    /* It goes to the front, so that it is reused while it is still in the CPU's cache. */
    list_append(request->transmission->unused.next, &request->link);
}

void nbd_abandon_requests(struct nbd_transmission *transmission)
{
    for (size_t i = 0; i < NBD_QUEUE_DEPTH; i++)
        attachment_abandon(&transmission->requests[i].io);
}

void nbd_fail(struct nbd_transmission *transmission, const char *reason)
{
    if (transmission->failure)
        return;
    transmission->failure = reason;
    channel_shut(&transmission->connection->peer.channel, SHUT_RDWR);
    nbd_abandon_requests(transmission);
}

void nbd_make_progress(struct nbd_transmission *transmission)
{
    if (!transmission->failure && !transmission->ending && !transmission->stream.receiving)
        nbd_take_requests(transmission);
    if (!transmission->failure && !transmission->stream.sending &&
        !list_is_empty(&transmission->replies))
        stream_send(&transmission->stream);
    nbd_buffers_watch(transmission);
    /* A connection that is still open always has one of these under way. */
    if (transmission->stream.receiving || transmission->stream.sending || transmission->in_store ||
        transmission->buffers.has_op)
        return;
    attachment_leave(&transmission->user);
    mailbox_post(&transmission->connection->server->sockets.mailbox, &transmission->return_message,
                 nbd_connection_returned);
}
