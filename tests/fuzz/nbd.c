/* NBD's options, and its requests from a stream that arrives in pieces through to the store. */
#include <errno.h>

#include "blockd/frontend/nbd/internal.h"
#include "tests/fuzz/fake_volume.h"
#include "tests/fuzz/fuzz.h"

static const struct nbd_export known_export = {"att", "ten", FAKE_VOLUME_BYTES, .block_bytes = 512};
static struct nbd_server server;
static bool has_returned;
/* An operation that waits in it for ever keeps later ones from the kernel. */
static struct ring ring;
static struct ring_op plug;

/* These stand in for the stream and the server. */
void stream_receive(struct stream *stream, struct iovec into, UNUSED bool fills_it)
{
    assert(into.iov_len > 0);
    stream->receiving = true;
    stream->receive_into = into;
}

void stream_send(struct stream *stream)
{
    stream->sending = true;
}

void nbd_connection_returned(UNUSED struct message *message)
{
    has_returned = true;
}

void fuzz_set_up(void)
{
    int r = mailbox_init(&server.sockets.mailbox);

    assert(r == 0);
    nbd_leases_init(&server.leases);
    list_init(&ring.waiting);
    list_append(&ring.waiting, &plug.link);
    fake_volume_set_up();
}

static int find(struct nbd_negotiation *negotiation, const char *name)
{
    negotiation->export = known_export;
    return strcmp(name, "disk") == 0 ? 0
           : *name == 'q'            ? -EDQUOT
           : *name == 'u'            ? -EUSERS
                                     : -ENOENT;
}

/* Each option is its number, its length in two bytes, and its data. */
static void take_options(unsigned choice, struct input input)
{
    struct nbd_negotiation negotiation = {.find = find, .tls_required = choice & 2};
    uint8_t flags, option;
    uint16_t length;

    input_take(&input, &flags, 1);
    nbd_greet(&negotiation);
    enum nbd_next next = nbd_take_client_flags(&negotiation, flags);
    while (next < NBD_NEXT_TRANSMISSION && input_take(&input, &option, 1)) {
        negotiation.tls_active |= next == NBD_NEXT_TLS;
        input_take(&input, &length, sizeof(length));
        length %= NBD_MAX_OPTION_BYTES + 1;
        AUTO(free_text) char *data = malloc(length ?: 1);
        input_take(&input, data, length);
        next = nbd_take_option(&negotiation, option, (uint8_t *)data, length);
        assert(negotiation.reply_bytes <= sizeof(negotiation.reply));
    }
    assert(next != NBD_NEXT_TRANSMISSION || negotiation.tls_active || !negotiation.tls_required);
}

static void finish_send(struct nbd_transmission *transmission)
{
    size_t bytes = 0;

    for (size_t count = stream_gather(&transmission->stream); count--;)
        bytes += transmission->stream.pieces[count].iov_len;
    stream_note_sent(&transmission->stream, bytes);
    transmission->stream.sending = false;
}

static void finish_receive(struct nbd_transmission *transmission, struct input *input, size_t most)
{
    size_t count = MIN(MIN(transmission->stream.receive_into.iov_len, most), input->count);

    input_take(input, transmission->stream.receive_into.iov_base, count);
    transmission->stream.receiving = false;
    transmission->ending |= !count;
    nbd_received(transmission, count);
}

static void finish_timer(struct nbd_transmission *transmission)
{
    struct ring_op *op = &transmission->buffers.op;

    list_remove(&op->link);
    op->complete(op, NULL);
}

static bool is_busy(const struct nbd_transmission *transmission)
{
    return transmission->stream.receiving || transmission->stream.sending ||
           transmission->in_store || transmission->buffers.has_op;
}

static void take_requests(unsigned choice, struct input input)
{
    const struct nbd_negotiation agreed = {.structured = choice & 2,
                                           .allocation = (choice & 6) == 6};
    struct nbd_connection connection = {
        .server = &server, .peer.channel.fd = -1, .export = known_export};

    nbd_transmission_new(&connection, &agreed);
    struct nbd_transmission *transmission = connection.transmission;
    fake_attachment.mode = choice & 8 ? ACCESS_READ_ONLY : ACCESS_READ_WRITE;
    transmission->user.attachment = &fake_attachment;
    transmission->user.ring = &ring;
    list_init(&transmission->user.link);
    nbd_make_progress(transmission);
    while (is_busy(transmission)) {
        if (transmission->buffers.has_op)
            finish_timer(transmission);
        if (!is_busy(transmission))
            break;
        if (transmission->stream.receiving)
            finish_receive(transmission, &input, (size_t)1 << (choice >> 4));
        else if (fake_volume_run())
            continue;
        else if (transmission->stream.sending)
            finish_send(transmission);
        nbd_make_progress(transmission);
    }
    has_returned = false;
    mailbox_dispatch(&server.sockets.mailbox);
    assert(has_returned && !fake_attachment.unfinished);
    nbd_transmission_free(transmission);
}

void fuzz_one(unsigned choice, struct input input)
{
    (choice & 1 ? take_requests : take_options)(choice, input);
}
