/* A queue as the command layer sees it, and its life on a worker. */
#include <errno.h>
#include <sys/mman.h>

#include "blockd/frontend/nvme_tcp/internal.h"

enum {
    SGLS_UNALIGNED = 1 /* SGLs are supported, and their data needs no alignment */
};

/* AES-GCM gets weaker the more it protects with one key, and Linux cannot change a connection's
 * key. After this much, an eavesdropper's advantage is 2^-53, and the host has to reconnect. */
#define KEY_LIMIT_BYTES (4ULL << 40)

static struct mailbox *server_mailbox(const struct tcp_queue *queue)
{
    return &queue->connection->peer.server->mailbox;
}

/* Before admission, the server's thread finds the failure by itself. */
void tcp_fail(struct tcp_queue *queue, const char *reason)
{
    if (queue->failure)
        return;
    queue->failure = reason;
    if (!tcp_is_admitted(queue))
        return;
    channel_shut(queue->stream.channel, SHUT_RDWR);
    mailbox_post(server_mailbox(queue), &queue->failure_message, tcp_queue_failed);
}

static void send_output(struct tcp_queue *queue)
{
    if (!queue->failure && !queue->stream.sending && tcp_has_output(queue))
        stream_send(&queue->stream);
}

/* The caller must not use the queue afterwards. */
static void return_if_done(struct tcp_queue *queue)
{
    if (queue->is_retired && !queue->delivered_count && !queue->stream.receiving &&
        !queue->stream.sending && !queue->is_trimming)
        mailbox_post(server_mailbox(queue), &queue->return_message, tcp_queue_returned);
}

/* Ends the handling of each event on the worker. */
static void make_progress(struct tcp_queue *queue)
{
    struct stream *stream = &queue->stream;
    bool is_payload;

    if (!queue->is_trimming && tcp_take_input(queue) && !stream->receiving) {
        const struct iovec into = tcp_input_space(queue, &is_payload);
        stream_receive(stream, into, is_payload);
    }
    if (stream->receiving && tcp_is_input_due(queue))
        stream_expect_input(stream);
    send_output(queue);
    return_if_done(queue);
}

static void received(struct stream *stream, ssize_t count)
{
    struct tcp_queue *queue = CONTAINER_OF(stream, struct tcp_queue, stream);

    if (count > 0)
        tcp_received(queue, count);
    else
        tcp_fail(queue, count ? "the connection broke" : TCP_HOST_HAS_LEFT);
    make_progress(queue);
}

static void send_ended(struct stream *stream, bool has_failed)
{
    struct tcp_queue *queue = CONTAINER_OF(stream, struct tcp_queue, stream);

    if (has_failed)
        tcp_fail(queue, "the connection broke");
    make_progress(queue);
}

static void answer(struct nvme_request *request, uint16_t status, uint64_t result)
{
    struct tcp_queue *queue = tcp_queue_of(request->queue);
    struct tcp_slot *slot = tcp_slot_of(request);

    assert(slot->stage >= SLOT_DELIVERED && slot->stage < SLOT_ANSWERED);
    if (slot->stage == SLOT_PARKED)
        queue->busy_count++;
    else
        queue->delivered_count--;
    slot->status = status;
    slot->result = result;
    /* Only a Connect can succeed as a queue's first command. */
    queue->has_connected |= !status;
    tcp_put_answer(queue, slot);
    if (tcp_is_admitted(queue)) {
        send_output(queue);
        return_if_done(queue);
    }
}

static void answer_if_admitted(struct nvme_request *request, uint64_t result)
{
    struct tcp_queue *queue = tcp_queue_of(request->queue);

    tcp_slot_of(request)->result = result;
    queue->has_connected = queue->awaits_admission = true;
}

static void park(struct nvme_request *request)
{
    struct tcp_queue *queue = tcp_queue_of(request->queue);

    tcp_slot_of(request)->stage = SLOT_PARKED;
    queue->delivered_count--;
    queue->busy_count--;
}

static void answer_handled(struct message *message)
{
    struct tcp_slot *slot = CONTAINER_OF(message, struct tcp_slot, message);

    answer(&slot->request, slot->status, slot->result);
}

static void handle_now(struct message *message)
{
    struct tcp_slot *slot = CONTAINER_OF(message, struct tcp_slot, message);

    slot->status = slot->handle(&slot->request, &slot->result);
    mailbox_post(&tcp_queue_of(slot->request.queue)->stream.ring->mailbox, message, answer_handled);
}

static void handle_on_server(struct nvme_request *request, nvme_handler *handle)
{
    struct tcp_slot *slot = tcp_slot_of(request);

    slot->stage = SLOT_ON_SERVER;
    slot->handle = handle;
    mailbox_post(server_mailbox(tcp_queue_of(request->queue)), &slot->message, handle_now);
}

static void close_queue(struct nvme_queue *queue, const char *reason)
{
    tcp_fail(tcp_queue_of(queue), reason);
}

static const struct nvme_transport transport = {
    .type = NVMF_TRTYPE_TCP,
    .requirements = NVMF_TREQ_DISABLE_SQFLOW,
    .sgl_support = SGLS_UNALIGNED | NVME_CTRL_SGLS_OFFSET | NVME_CTRL_SGLS_TPORT,
    .in_capsule_bytes = TCP_IN_CAPSULE_BYTES,
    .answer = answer,
    .answer_if_admitted = answer_if_admitted,
    .park = park,
    .handle_on_server = handle_on_server,
    .close = close_queue,
    .disconnect = tcp_disconnect,
};

int tcp_queue_new(struct tcp_connection *connection, const struct nvme_config *commands)
{
    static const struct stream_ops stream_ops = {received, tcp_gather_outputs, tcp_release_sent,
                                                 send_ended};
    struct tcp_queue *queue = pages_map(sizeof(*queue));

    if (!queue)
        return -ENOMEM;
    connection->queue = queue;
    queue->connection = connection;
    queue->commands = commands;
    queue->nvme = (struct nvme_queue){
        .transport = &transport,
        .source = connection->peer.source,
        .destination = connection->peer.listener->address.endpoint,
        .source_text = connection->peer.text,
        .context = commands->context,
        .state = calloc(1, commands->queue_state_bytes),
    };
    list_init(&queue->outputs);
    stream_init(&queue->stream, &stream_ops, &connection->peer.channel);
    return queue->nvme.state ? tcp_slots_add_first(queue) : -ENOMEM;
}

void tcp_queue_free(struct tcp_queue *queue)
{
    if (!queue)
        return;
    tcp_slots_free(queue);
    free(queue->nvme.state);
    munmap(queue, sizeof(*queue));
}

static void join(struct message *message)
{
    struct tcp_queue *queue = CONTAINER_OF(message, struct tcp_queue, join_message);

    queue->commands->ops->joined(&queue->nvme);
    queue->awaits_admission = false;
    answer(&queue->first_slot.request, 0, queue->first_slot.result);
    make_progress(queue);
}

void tcp_queue_lend(struct tcp_queue *queue, struct ring *ring)
{
    queue->stream.ring = ring;
    mailbox_post(&ring->mailbox, &queue->join_message, join);
}

static void prepare_trim(struct ring_op *op, struct io_uring_sqe *entry)
{
    const struct tcp_queue *queue = CONTAINER_OF(op, struct tcp_queue, trim_op);

    io_uring_prep_madvise(entry, queue->buffers, queue->buffer_bytes, MADV_DONTNEED);
}

static void end_trim(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct tcp_queue *queue = CONTAINER_OF(op, struct tcp_queue, trim_op);

    queue->is_trimming = false;
    make_progress(queue);
}

/* Gives back the memory of buffers that have not been used since the last check. Commands that
 * arrive meanwhile wait in the input. */
static void trim_if_idle(struct tcp_queue *queue)
{
    bool is_idle = !queue->has_used_buffers && !queue->busy_count;

    queue->has_touched_buffers |= queue->has_used_buffers;
    queue->has_used_buffers = false;
    if (!is_idle || !queue->has_touched_buffers || queue->is_trimming)
        return;
    queue->has_touched_buffers = false;
    queue->is_trimming = true;
    queue->trim_op = (struct ring_op){.prepare = prepare_trim, .complete = end_trim};
    ring_queue(queue->stream.ring, &queue->trim_op);
}

/* Silence is counted in checks, so a time in which the worker did not run adds only one. */
static void check(struct message *message)
{
    struct tcp_queue *queue = CONTAINER_OF(message, struct tcp_queue, check_message);

    atomic_store(&queue->is_check_posted, false);
    if (queue->failure)
        return;
    queue->silent_ms =
        queue->has_heard ? 0 : queue->silent_ms + TCP_TICKS_PER_CHECK * SOCKET_TICK_MS;
    queue->has_heard = false;
    const char *reason = queue->stream.channel->tls && queue->key_use_bytes >= KEY_LIMIT_BYTES
                             ? "its TLS key has protected all that it safely can"
                             : queue->commands->ops->check(&queue->nvme, queue->silent_ms);
    if (reason)
        tcp_fail(queue, reason);
    else
        trim_if_idle(queue);
}

void tcp_queue_check(struct tcp_queue *queue)
{
    if (!atomic_exchange(&queue->is_check_posted, true))
        mailbox_post(&queue->stream.ring->mailbox, &queue->check_message, check);
}

/* It is the last message from the server's thread, apart from answers to its handlers. */
static void retire(struct message *message)
{
    struct tcp_queue *queue = CONTAINER_OF(message, struct tcp_queue, retire_message);
    const struct nvme_ops *ops = queue->commands->ops;

    if (!queue->failure)
        queue->failure = "it has been retired";
    for (size_t i = 0; i < queue->slot_count; i++) {
        if (queue->slots[i].stage == SLOT_DELIVERED)
            ops->abandoned(&queue->slots[i].request);
    }
    ops->left(&queue->nvme);
    queue->is_retired = true;
    return_if_done(queue);
}

void tcp_queue_retire(struct tcp_queue *queue)
{
    mailbox_post(&queue->stream.ring->mailbox, &queue->retire_message, retire);
}
