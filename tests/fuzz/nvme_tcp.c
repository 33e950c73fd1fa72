/* NVMe over TCP's PDUs, from a stream that arrives in pieces through to the commands that they
 * make, and back to the answers. This file stands in for the socket, the server's thread and the
 * command layer. */
#include "blockd/frontend/nvme_tcp/internal.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_IO_BYTES = 32768,
    MAX_HELD = NVME_MAX_ENTRIES + 1,
};

static struct nvme_tcp_server server;
static struct ring ring;
static struct nvme_request *held[MAX_HELD];
static size_t held_count;
static bool has_returned;

void stream_receive(struct stream *stream, struct iovec into, UNUSED bool fills_it)
{
    assert(into.iov_len > 0 && !stream->receiving);
    stream->receiving = true;
    stream->receive_into = into;
}

void stream_send(struct stream *stream)
{
    stream->sending = true;
}

void tcp_disconnect(UNUSED struct nvme_queue *queue, UNUSED const char *reason)
{
    assert(!"only the command layer disconnects");
}

void tcp_queue_failed(struct message *message)
{
    tcp_queue_retire(CONTAINER_OF(message, struct tcp_queue, failure_message));
}

void tcp_queue_returned(UNUSED struct message *message)
{
    assert(!has_returned);
    has_returned = true;
}

static bool is_within(const void *bytes, size_t count, const void *area, size_t size)
{
    uintptr_t offset = (uintptr_t)bytes - (uintptr_t)area;

    return offset <= size && count <= size - offset;
}

/* ASan cannot see into a queue's pages. */
static bool is_in_buffers(const struct tcp_queue *queue, const void *bytes, size_t count)
{
    return is_within(bytes, count, queue->first_page, sizeof(queue->first_page)) ||
           is_within(bytes, count, queue->buffers, queue->buffer_bytes);
}

static void take_request(struct nvme_request *request)
{
    const struct tcp_queue *queue = tcp_queue_of(request->queue);
    const char *data = request->data;

    assert(!queue->failure && request->data_bytes <= queue->max_bytes);
    assert(is_in_buffers(queue, data, request->data_bytes));
    for (size_t i = 0; i < held_count; i++) {
        const char *other = held[i]->data;
        assert(data + request->data_bytes <= other || other + held[i]->data_bytes <= data);
    }
    if (tcp_is_admitted(queue)) {
        assert(held_count < MAX_HELD);
        held[held_count++] = request;
    } else if (request->sqe.opcode == nvme_admin_fabrics &&
               request->sqe.fabrics_type == nvme_fabrics_type_connect) {
        nvme_answer_if_admitted(request, 0);
    } else {
        nvme_answer(request, NVME_SC_CMD_SEQ_ERROR, 0);
    }
}

static void ignore_queue(UNUSED struct nvme_queue *queue)
{
}

static void ignore_request(UNUSED struct nvme_request *request)
{
}

void fuzz_set_up(void)
{
    static const struct nvme_ops ops = {.request = take_request,
                                        .joined = ignore_queue,
                                        .abandoned = ignore_request,
                                        .left = ignore_queue};
    int r = mailbox_init(&server.sockets.mailbox) ?: mailbox_init(&ring.mailbox);

    assert(r == 0);
    server.commands = (struct nvme_config){&ops, .queue_state_bytes = 1, .request_state_bytes = 1};
}

static size_t fill(const struct tcp_queue *queue, struct iovec into, struct input *input,
                   size_t most)
{
    assert(is_within(into.iov_base, into.iov_len, queue->input, sizeof(queue->input)) ||
           is_in_buffers(queue, into.iov_base, into.iov_len));
    return input_take(input, into.iov_base, MIN(MIN(into.iov_len, most), input->count));
}

static void send_some(struct stream *stream, size_t most)
{
    size_t bytes = 0;

    for (size_t count = stream_gather(stream); count--;)
        bytes += stream->pieces[count].iov_len;
    assert(bytes);
    stream_note_sent(stream, MIN(bytes, most));
}

/* Returns whether the queue asks for admission. */
static bool negotiate(struct tcp_queue *queue, struct input *input, size_t most)
{
    bool is_payload;

    for (tcp_take_input(queue); !queue->failure; tcp_take_input(queue)) {
        if (tcp_has_output(queue))
            send_some(&queue->stream, most);
        else if (queue->awaits_admission || !input->count)
            return queue->awaits_admission;
        else
            tcp_received(queue, fill(queue, tcp_input_space(queue, &is_payload), input, most));
    }
    return false;
}

/* A host that is `deaf` gets its answers only when nothing else can happen. */
static void take_step(struct tcp_queue *queue, struct input *input, size_t most, bool is_deaf)
{
    struct stream *stream = &queue->stream;

    if (stream->receiving && (is_deaf || !(stream->sending || held_count))) {
        stream->receiving = false;
        stream->ops->received(stream, fill(queue, stream->receive_into, input, most));
    } else if (held_count) {
        struct nvme_request *request = held[--held_count];
        nvme_answer(request, request->sqe.nsid == 2 ? NVME_SC_INVALID_NS : 0, 0);
    } else {
        assert(stream->sending); /* or the queue would hang */
        send_some(stream, MAX(most, 512));
        stream->sending = false;
        stream->ops->send_ended(stream, false);
    }
}

static void serve(struct tcp_queue *queue, struct input input, size_t most, bool is_deaf)
{
    int r = tcp_slots_add_for_session(queue, MAX_IO_BYTES);

    assert(r == 0);
    has_returned = false;
    queue->nvme.user = &server;
    tcp_queue_lend(queue, &ring);
    mailbox_dispatch(&ring.mailbox);
    while (!has_returned) {
        if (!queue->failure || queue->is_retired)
            take_step(queue, &input, most, is_deaf);
        if (queue->failure) {
            mailbox_dispatch(&server.sockets.mailbox);
            mailbox_dispatch(&ring.mailbox);
            mailbox_dispatch(&server.sockets.mailbox);
        }
    }
    assert(!held_count);
}

void fuzz_one(unsigned choice, struct input input)
{
    static const struct socket_listener_config listener;
    struct tcp_connection connection = {.peer = {&server.sockets, &listener, .channel.fd = -1}};
    struct nvme_tls_identity identity;
    size_t most = (size_t)1 << (choice >> 4);

    if (choice & 2) {
        AUTO(free_text) char *text = input_text(input);
        char again[NVME_TLS_IDENTITY_TEXT_SIZE];
        assert(!nvme_tls_read_identity(text, &identity) ||
               strcmp(nvme_tls_format_identity(again, &identity), text) == 0);
        return;
    }
    int r = tcp_queue_new(&connection, &server.commands);
    assert(r == 0);
    if (negotiate(connection.queue, &input, most))
        serve(connection.queue, input, most, choice & 1);
    tcp_queue_free(connection.queue);
}
