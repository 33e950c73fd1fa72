/* A channel on a worker: one receive and one send at a time, through the worker's ring. The ring
 * moves plain bytes itself; for TLS it only says when the socket is ready. */
#pragma once

#include "blockd/frontend/sockets/channel.h"
#include "blockd/ring.h"

enum {
    STREAM_RECORD_BYTES = 16 * 1024,
    STREAM_PIECES = 96,
    STREAM_NOT_WAITING = -1,
};

#define STREAM_DOES_NOT_READ "it does not read its replies"

struct stream;

/* The owner keeps a queue of messages to send. */
struct stream_ops {
    /* Ends a receive with a count of bytes, 0 at the end, or a negative errno. */
    void (*received)(struct stream *stream, ssize_t count);

    /* Calls stream_add_piece() for each part of each message, while stream_has_room(). */
    void (*gather)(struct stream *stream);

    /* Removes messages from the queue for as long as stream_take_sent() is true of the first. */
    void (*sent)(struct stream *stream);

    /* Ends a send, which may have left messages in the queue. */
    void (*send_ended)(struct stream *stream, bool has_failed);
};

struct stream {
    const struct stream_ops *ops;
    struct channel *channel;
    struct ring *ring; /* the owner sets it, before the first receive or send */
    bool receiving, sending;

    /* Seconds without progress, or STREAM_NOT_WAITING. The worker resets them; the server counts.
     */
    atomic_int receive_wait, send_wait;

    /* Private. */
    struct ring_op receive_op, send_op;
    int receive_flags;
    struct iovec receive_into, pieces[STREAM_PIECES];
    size_t piece_count, skipped_bytes;
    size_t sent_bytes; /* of the messages that are still queued */
    struct msghdr message;
    size_t record_bytes;
    uint8_t record[STREAM_RECORD_BYTES];
};

/* The stream has to be zeroed. */
static inline void stream_init(struct stream *stream, const struct stream_ops *ops,
                               struct channel *channel)
{
    stream->ops = ops;
    stream->channel = channel;
    atomic_init(&stream->receive_wait, STREAM_NOT_WAITING);
    atomic_init(&stream->send_wait, STREAM_NOT_WAITING);
}

/* With `fills_it`, it tries not to end before `into` is full. */
void stream_receive(struct stream *stream, struct iovec into, bool fills_it);

/* Notes that the peer owes the bytes of the receive that is under way. */
static inline void stream_expect_input(struct stream *stream)
{
    if (RELAXED_LOAD(&stream->receive_wait) == STREAM_NOT_WAITING)
        RELAXED_STORE(&stream->receive_wait, 0);
}

/* It is prepared late, so that one send takes all the messages of this round. */
void stream_send(struct stream *stream);

/* Sends at once, without the ring. Returns 0, even if some messages are left; -EAGAIN; or another
 * negative errno. */
int stream_try_send(struct stream *stream);

/* Whether the peer has got no part of any message that is still queued. */
static inline bool stream_is_between_messages(const struct stream *stream)
{
    return !stream->sent_bytes && !stream->record_bytes;
}

static inline bool stream_has_room(const struct stream *stream, size_t pieces)
{
    return stream->piece_count + pieces <= STREAM_PIECES;
}

static inline void stream_add_piece(struct stream *stream, void *bytes, size_t count)
{
    size_t skip = MIN(stream->skipped_bytes, count);

    stream->skipped_bytes -= skip;
    if (skip < count)
        stream->pieces[stream->piece_count++] = (struct iovec){(char *)bytes + skip, count - skip};
}

static inline bool stream_take_sent(struct stream *stream, size_t message_bytes)
{
    if (stream->sent_bytes < message_bytes)
        return false;
    stream->sent_bytes -= message_bytes;
    return true;
}

/* Fills `pieces` with as much of the unsent messages as fits, and returns the number of pieces. */
static inline size_t stream_gather(struct stream *stream)
{
    stream->piece_count = 0;
    stream->skipped_bytes = stream->sent_bytes;
    stream->ops->gather(stream);
    return stream->piece_count;
}

static inline void stream_note_sent(struct stream *stream, size_t count)
{
    stream->sent_bytes += count;
    stream->ops->sent(stream);
}

/* For the server's thread to call once a second. Returns how the peer has stalled, or NULL. */
const char *stream_check_stall(struct stream *stream);
