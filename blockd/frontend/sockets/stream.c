#include "blockd/frontend/sockets/stream.h"

#include <poll.h>
#include <string.h>

#include "common/units.h"

enum {
    /* Encryption runs on the worker, so a connection gets this many TLS records before other
     * connections have a turn. */
    RECORDS_PER_TURN = 16,
    STALL_SECONDS = 30,
};

static void prepare_receive(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct stream *stream = CONTAINER_OF(op, struct stream, receive_op);
    const struct channel *channel = stream->channel;
    const struct iovec *into = &stream->receive_into;

    if (!channel->tls)
        io_uring_prep_recv(entry, channel->fd, into->iov_base, into->iov_len,
                           stream->receive_flags);
    else if (channel_has_decrypted(channel))
        io_uring_prep_nop(entry);
    else
        io_uring_prep_poll_add(entry, channel->fd, POLLIN);
}

static ssize_t decrypt(struct stream *stream)
{
    const struct iovec *into = &stream->receive_into;
    size_t total = 0;

    for (int turn = 0; turn < RECORDS_PER_TURN && total < into->iov_len; turn++) {
        ssize_t got = channel_try_receive(stream->channel, (char *)into->iov_base + total,
                                          into->iov_len - total);
        /* If some bytes have arrived, the next call will meet the end or the error again. */
        if (got <= 0)
            return total ? (ssize_t)total : got;
        total += got;
    }
    return total;
}

static void receive_completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct stream *stream = CONTAINER_OF(op, struct stream, receive_op);
    ssize_t got = stream->channel->tls && result->res >= 0 ? decrypt(stream) : result->res;

    if (got == -EAGAIN || got == -EINTR) {
        /* Part of a TLS record has come, so the rest is due. */
        if (got == -EAGAIN && stream->channel->tls)
            RELAXED_STORE(&stream->receive_wait, 0);
        ring_queue(stream->ring, op);
        return;
    }
    stream->receiving = false;
    RELAXED_STORE(&stream->receive_wait, STREAM_NOT_WAITING);
    stream->ops->received(stream, got);
}

void stream_receive(struct stream *stream, struct iovec into, bool fills_it)
{
    /* The stall timeout applies to each receive, so a single receive must not wait for too many
     * bytes. */
    into.iov_len = MIN(into.iov_len, MIB);
    stream->receiving = true;
    stream->receive_into = into;
    stream->receive_flags = fills_it ? MSG_WAITALL : 0;
    stream->receive_op.prepare = prepare_receive;
    stream->receive_op.complete = receive_completed;
    ring_queue(stream->ring, &stream->receive_op);
}

static void prepare_send(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct stream *stream = CONTAINER_OF(op, struct stream, send_op);
    const struct channel *channel = stream->channel;

    if (channel->tls) {
        io_uring_prep_poll_add(entry, channel->fd, POLLOUT);
        return;
    }
    stream->message.msg_iov = stream->pieces;
    stream->message.msg_iovlen = stream_gather(stream);
    io_uring_prep_sendmsg(entry, channel->fd, &stream->message, MSG_NOSIGNAL);
}

/* Small messages share a record, which saves a system call and a tag for each. */
static size_t fill_record(struct stream *stream)
{
    size_t count = stream_gather(stream);

    for (const struct iovec *piece = stream->pieces; count--; piece++) {
        size_t bytes = MIN(piece->iov_len, sizeof(stream->record) - stream->record_bytes);
        memcpy(stream->record + stream->record_bytes, piece->iov_base, bytes);
        stream->record_bytes += bytes;
    }
    return stream->record_bytes;
}

int stream_try_send(struct stream *stream)
{
    for (int turn = 0; turn < RECORDS_PER_TURN && (stream->record_bytes || fill_record(stream));
         turn++) {
        ssize_t sent = channel_try_send(stream->channel, stream->record, stream->record_bytes);
        if (sent <= 0)
            return sent ?: -EPIPE;
        stream->record_bytes = 0;
        stream_note_sent(stream, sent);
    }
    return 0;
}

static void send_completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct stream *stream = CONTAINER_OF(op, struct stream, send_op);
    int status = result->res;

    if (status >= 0 && stream->channel->tls)
        status = stream_try_send(stream);
    else if (status >= 0)
        stream_note_sent(stream, status);
    stream->sending = false;
    RELAXED_STORE(&stream->send_wait, STREAM_NOT_WAITING);
    stream->ops->send_ended(stream, status < 0 && status != -EAGAIN && status != -EINTR);
}

void stream_send(struct stream *stream)
{
    stream->sending = true;
    stream->send_op.prepare = prepare_send;
    stream->send_op.complete = send_completed;
    RELAXED_STORE(&stream->send_wait, 0);
    ring_queue_last(stream->ring, &stream->send_op);
}

static bool has_stalled(atomic_int *seconds)
{
    int seen = atomic_load(seconds);

    return seen != STREAM_NOT_WAITING && atomic_compare_exchange_strong(seconds, &seen, seen + 1) &&
           seen >= STALL_SECONDS;
}

const char *stream_check_stall(struct stream *stream)
{
    if (has_stalled(&stream->send_wait))
        return STREAM_DOES_NOT_READ;
    return has_stalled(&stream->receive_wait) ? "it stopped in the middle of a request" : NULL;
}
