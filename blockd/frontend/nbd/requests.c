/* Splits the incoming bytes into requests, and turns those into IO on the attachment. */
#include <poll.h>
#include <string.h>

#include "blockd/frontend/nbd/internal.h"

/* From this size on, a payload is received straight into its buffer. Smaller payloads are cheaper
 * to copy out of one receive that brings several. */
enum {
    LARGE_PAYLOAD_BYTES = 32 * 1024
};

static const struct {
    bool known;
    enum store_op op;
    unsigned flags; /* beside FUA, which any command may carry */
} commands[] = {
    [NBD_CMD_READ] = {true, STORE_READ, NBD_CMD_FLAG_DF},
    [NBD_CMD_WRITE] = {true, STORE_WRITE, 0},
    [NBD_CMD_FLUSH] = {true, STORE_FLUSH, 0},
    [NBD_CMD_TRIM] = {true, STORE_ZERO, 0},
    [NBD_CMD_WRITE_ZEROES] = {true, STORE_ZERO, NBD_CMD_FLAG_NO_HOLE | NBD_CMD_FLAG_FAST_ZERO},
    [NBD_CMD_BLOCK_STATUS] = {true, STORE_MAP, NBD_CMD_FLAG_REQ_ONE},
};

static enum nbd_error translate(const struct nbd_request *request, int status)
{
    const struct store_io *io = &request->io.request;
    uint64_t size = request->transmission->connection->export.size_bytes;
    bool writes = request->command == NBD_CMD_WRITE || request->command == NBD_CMD_WRITE_ZEROES;

    switch (status) {
    case 0:
        return 0;
    case -EROFS:
        return NBD_EPERM;
    case -ENOSPC:
        return NBD_ENOSPC;
    case -EINVAL:
        return writes && (io->offset > size || io->bytes > size - io->offset) ? NBD_ENOSPC
                                                                              : NBD_EINVAL;
    default:
        return NBD_EIO;
    }
}

static void io_done(struct io *io, int status)
{
    struct nbd_request *request = CONTAINER_OF(io, struct nbd_request, io);
    struct nbd_transmission *transmission = request->transmission;

    nbd_reply(request, translate(request, status));
    transmission->in_store--;
    if (!transmission->submitting)
        nbd_make_progress(transmission);
}

/* A client that gives up on a connection sends its unanswered writes again on another, and then
 * newer writes. The requests that it left in the old socket must not run after those. */
static bool may_be_stale(struct nbd_transmission *transmission, const struct nbd_request *request)
{
    struct attachment *attachment = transmission->user.attachment;
    struct pollfd socket = {.fd = transmission->connection->peer.channel.fd, .events = POLLRDHUP};

    if (!store_op_changes(commands[request->command].op))
        return false;
    if (transmission->user.seen_changes != attachment->change_count && poll(&socket, 1, 0) > 0)
        return true;
    transmission->user.seen_changes = ++attachment->change_count;
    return false;
}

static void submit(struct nbd_transmission *transmission, struct nbd_request *request)
{
    if (request->refusal) {
        nbd_reply(request, request->refusal);
        return;
    }
    if (may_be_stale(transmission, request)) {
        nbd_fail(transmission, "its client has hung up, and written on another connection");
        return;
    }
    request->io.request.first_extent_only = request->flags & NBD_CMD_FLAG_REQ_ONE;
    request->io.request.op = commands[request->command].op;
    request->io.request.durable = request->flags & NBD_CMD_FLAG_FUA;
    request->io.request.keep_allocated = request->flags & NBD_CMD_FLAG_NO_HOLE;
    request->io.request.is_discard = request->command == NBD_CMD_TRIM;
    request->io.done = io_done;
    transmission->in_store++;
    transmission->submitting = true;
    attachment_submit(transmission->user.attachment, &request->io);
    transmission->submitting = false;
}

static enum nbd_error check(const struct nbd_transmission *transmission, unsigned command,
                            unsigned flags, uint32_t bytes)
{
    if (command >= ARRAY_COUNT(commands) || !commands[command].known ||
        flags & ~(commands[command].flags | NBD_CMD_FLAG_FUA) ||
        (command == NBD_CMD_BLOCK_STATUS && !transmission->allocation))
        return NBD_EINVAL;
    if (command == NBD_CMD_READ && bytes > NBD_MAX_PAYLOAD_BYTES)
        return transmission->structured ? NBD_EOVERFLOW : NBD_EINVAL;
    return 0;
}

/* A write that is refused still has its payload in the stream. */
static uint32_t buffer_bytes_for(unsigned command, uint32_t bytes, bool refused)
{
    if (command == NBD_CMD_WRITE || (command == NBD_CMD_READ && !refused))
        return bytes;
    return command == NBD_CMD_BLOCK_STATUS ? STORE_MAX_EXTENTS * sizeof(struct store_extent) : 0;
}

/* Returns whether the header was taken. If not, the connection is over or has to wait for room. */
static bool begin_request(struct nbd_transmission *transmission,
                          const struct nbd_request_header *header)
{
    unsigned command = be16toh(header->command), flags = be16toh(header->flags);
    uint32_t bytes = be32toh(header->bytes);

    if (be32toh(header->magic) != NBD_REQUEST_MAGIC)
        nbd_fail(transmission, "it sent something other than a request");
    else if (command == NBD_CMD_WRITE && bytes > NBD_MAX_PAYLOAD_BYTES)
        nbd_fail(transmission, "it began a write of more than 32 MiB");
    transmission->ending = command == NBD_CMD_DISC;
    if (transmission->failure || transmission->ending)
        return false;

    enum nbd_error refusal = check(transmission, command, flags, bytes);
    struct nbd_request *request =
        nbd_request_take(transmission, buffer_bytes_for(command, bytes, refusal));
    if (!request)
        return false;
    request->cookie = be64toh(header->cookie);
    request->command = command;
    request->flags = flags;
    request->refusal = refusal;
    request->io.request.offset = be64toh(header->offset);
    request->io.request.bytes = bytes;

    bool has_payload = command == NBD_CMD_WRITE && bytes;
    transmission->expects_large = has_payload && bytes >= LARGE_PAYLOAD_BYTES;
    transmission->filled_bytes = 0;
    if (has_payload)
        transmission->filling = request;
    else
        submit(transmission, request);
    return true;
}

static size_t unread_bytes(const struct nbd_transmission *transmission)
{
    return transmission->input_end - transmission->input_start;
}

static struct iovec missing_payload(const struct nbd_transmission *transmission)
{
    const struct store_io *io = &transmission->filling->io.request;

    return (struct iovec){(char *)io->data + transmission->filled_bytes,
                          io->bytes - transmission->filled_bytes};
}

/* Returns whether the write is whole, and has been submitted. */
static bool fill_payload(struct nbd_transmission *transmission)
{
    struct nbd_request *request = transmission->filling;
    struct iovec missing = missing_payload(transmission);
    size_t count = MIN(missing.iov_len, unread_bytes(transmission));

    memcpy(missing.iov_base, transmission->input + transmission->input_start, count);
    transmission->input_start += count;
    transmission->filled_bytes += count;
    if (count < missing.iov_len)
        return false;
    transmission->filling = NULL;
    submit(transmission, request);
    return true;
}

static bool receives_payload(const struct nbd_transmission *transmission)
{
    return transmission->filling && transmission->expects_large;
}

/* After a large write, this receives only the next header, since another large write is likely to
 * follow and its payload should go straight into its buffer. */
static void receive_more(struct nbd_transmission *transmission)
{
    size_t kept = unread_bytes(transmission);
    size_t wanted =
        transmission->expects_large ? sizeof(struct nbd_request_header) : NBD_INPUT_BYTES;

    memmove(transmission->input, transmission->input + transmission->input_start, kept);
    transmission->input_start = 0;
    transmission->input_end = kept;
    struct iovec into = receives_payload(transmission)
                            ? missing_payload(transmission)
                            : (struct iovec){transmission->input + kept, wanted - kept};
    stream_receive(&transmission->stream, into, receives_payload(transmission));
    if (transmission->filling || kept)
        stream_expect_input(&transmission->stream);
}

void nbd_received(struct nbd_transmission *transmission, size_t count)
{
    if (receives_payload(transmission))
        transmission->filled_bytes += count;
    else
        transmission->input_end += count;
}

/* Without room for the next request, nothing more is read, and the socket holds the client back. */
void nbd_take_requests(struct nbd_transmission *transmission)
{
    struct nbd_request_header header;

    while ((!transmission->filling || fill_payload(transmission)) &&
           unread_bytes(transmission) >= sizeof(header)) {
        memcpy(&header, transmission->input + transmission->input_start, sizeof(header));
        if (!begin_request(transmission, &header))
            return;
        transmission->input_start += sizeof(header);
    }
    if (!transmission->failure)
        receive_more(transmission);
}
