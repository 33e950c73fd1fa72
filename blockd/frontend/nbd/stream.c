/* One receive and one send at a time, through the worker's ring. The ring moves plain bytes itself;
 * for TLS it only says when the socket is ready. */
#include <poll.h>
#include <string.h>

#include "blockd/frontend/nbd/internal.h"
#include "common/units.h"

/* Encryption runs on the worker, so a connection gets this many TLS records before other
 * connections have a turn. */
enum {
    RECORDS_PER_TURN = 16
};

static void set_wait(atomic_int *wait, bool waiting)
{
    atomic_store_explicit(wait, waiting ? 0 : NBD_NOT_WAITING, memory_order_relaxed);
}

static void prepare_receive(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct nbd_transmission *transmission = CONTAINER_OF(op, struct nbd_transmission, receive_op);
    const struct nbd_connection *connection = transmission->connection;
    const struct iovec *into = &transmission->receive_into;

    if (!connection->tls)
        io_uring_prep_recv(entry, connection->fd, into->iov_base, into->iov_len,
                           transmission->receive_flags);
    else if (gnutls_record_check_pending(connection->tls))
        io_uring_prep_nop(entry);
    else
        io_uring_prep_poll_add(entry, connection->fd, POLLIN);
}

static ssize_t decrypt(struct nbd_transmission *transmission)
{
    const struct iovec *into = &transmission->receive_into;
    size_t total = 0;

    /* A stopping server shuts down the reading side of the socket, which GnuTLS would take for a
     * fatal error. */
    if (transmission->connection->server->stopping)
        return 0;
    for (int turn = 0; turn < RECORDS_PER_TURN && total < into->iov_len; turn++) {
        ssize_t got = nbd_try_receive(transmission->connection, (char *)into->iov_base + total,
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
    struct nbd_transmission *transmission = CONTAINER_OF(op, struct nbd_transmission, receive_op);
    ssize_t got =
        transmission->connection->tls && result->res >= 0 ? decrypt(transmission) : result->res;

    if ((got == -EAGAIN || got == -EINTR) && !transmission->failure) {
        /* Part of a TLS record has come, so the rest is due. */
        if (got == -EAGAIN && transmission->connection->tls)
            set_wait(&transmission->receive_wait, true);
        ring_queue(transmission->user.ring, op);
        return;
    }
    transmission->receiving = false;
    set_wait(&transmission->receive_wait, false);
    if (got < 0)
        nbd_fail(transmission, "the connection broke");
    else if (got > 0)
        nbd_received(transmission, got);
    /* A client that closes without NBD_CMD_DISC has died, and its waiting writes must not land much
     * later. */
    if (got == 0 && !transmission->connection->server->stopping)
        nbd_abandon_requests(transmission);
    transmission->ending |= got == 0;
    nbd_make_progress(transmission);
}

void nbd_stream_receive(struct nbd_transmission *transmission, struct iovec into, bool fills_it)
{
    /* The stall timeout applies to each receive, so a single receive must not wait for too many
     * bytes. */
    into.iov_len = MIN(into.iov_len, MIB);
    transmission->receiving = true;
    transmission->receive_into = into;
    transmission->receive_flags = fills_it ? MSG_WAITALL : 0;
    transmission->receive_op.prepare = prepare_receive;
    transmission->receive_op.complete = receive_completed;
    set_wait(&transmission->receive_wait, transmission->filling || transmission->input_end);
    ring_queue(transmission->user.ring, &transmission->receive_op);
}

static void prepare_send(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct nbd_transmission *transmission = CONTAINER_OF(op, struct nbd_transmission, send_op);
    const struct nbd_connection *connection = transmission->connection;

    if (connection->tls) {
        io_uring_prep_poll_add(entry, connection->fd, POLLOUT);
        return;
    }
    transmission->message.msg_iov = transmission->pieces;
    transmission->message.msg_iovlen = nbd_gather_replies(transmission);
    io_uring_prep_sendmsg(entry, connection->fd, &transmission->message, MSG_NOSIGNAL);
}

/* Small replies share a record, which saves a system call and a tag for each. */
static void fill_record(struct nbd_transmission *transmission)
{
    size_t count = nbd_gather_replies(transmission);

    for (const struct iovec *piece = transmission->pieces; count--; piece++) {
        size_t bytes =
            MIN(piece->iov_len, sizeof(transmission->record) - transmission->record_bytes);
        memcpy(transmission->record + transmission->record_bytes, piece->iov_base, bytes);
        transmission->record_bytes += bytes;
    }
}

static ssize_t encrypt(struct nbd_transmission *transmission)
{
    for (int turn = 0; turn < RECORDS_PER_TURN && !list_is_empty(&transmission->replies); turn++) {
        if (!transmission->record_bytes)
            fill_record(transmission);
        ssize_t sent = nbd_try_send(transmission->connection, transmission->record,
                                    transmission->record_bytes);
        if (sent <= 0)
            return sent ?: -EPIPE;
        transmission->record_bytes = 0;
        nbd_sent(transmission, sent);
    }
    return 0;
}

static void send_completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct nbd_transmission *transmission = CONTAINER_OF(op, struct nbd_transmission, send_op);
    ssize_t status = result->res;

    if (status >= 0 && transmission->connection->tls)
        status = encrypt(transmission);
    else if (status >= 0)
        nbd_sent(transmission, status);
    if (status < 0 && status != -EAGAIN && status != -EINTR)
        nbd_fail(transmission, "the connection broke");
    transmission->sending = false;
    set_wait(&transmission->send_wait, false);
    nbd_make_progress(transmission);
}

/* Prepared late, so that one send takes all the replies of this round. */
void nbd_stream_send(struct nbd_transmission *transmission)
{
    transmission->sending = true;
    transmission->send_op.prepare = prepare_send;
    transmission->send_op.complete = send_completed;
    set_wait(&transmission->send_wait, true);
    ring_queue_last(transmission->user.ring, &transmission->send_op);
}
