/* A device's ID comes from its attachment and is durable, so IO does not depend on OPEN and CLOSE.
 * They can be repeated or lost, and IO works straight after a reconnect. */
#include "blockd/frontend/rnbd.h"

#include <errno.h>
#include <string.h>

#include "blockd/frontend/rnbd_wire.h"
#include "blockd/session.h"
#include "common/log_limit.h"
#include "common/units.h"

enum {
    PHYSICAL_BLOCK_BYTES = 4096,
    MAX_ZEROING_SECTORS = GIB >> RNBD_SECTOR_SHIFT,
    MAX_SEGMENTS = 128,
    /* A handler's result when the request is not RNBD. No other status is positive. */
    MALFORMED = 1,
    ANSWERED_LATER,
};

static bool can_take(const struct rtrs_request *request, size_t response_bytes)
{
    return request->kind == RTRS_READ && request->data_bytes == response_bytes;
}

RARELY_CALLED static int handle_session_info(struct rtrs_request *request,
                                             const struct rnbd_session_info *message)
{
    struct rnbd_session_info response = {
        .header.type = htole16(RNBD_SESSION_INFO_RESPONSE),
        .version = MIN(message->version, RNBD_VERSION),
    };

    if (!can_take(request, sizeof(response)))
        return MALFORMED;
    memcpy(request->data, &response, sizeof(response));
    return 0;
}

static struct rnbd_open_response describe(const struct attachment *attachment)
{
    return (struct rnbd_open_response){
        .header.type = htole16(RNBD_OPEN_RESPONSE),
        .device_id = htole32(attachment->device_id),
        .sectors = htole64(attachment->volume->size_bytes >> RNBD_SECTOR_SHIFT),
        .max_sectors = htole32(RTRS_MAX_IO_BYTES >> RNBD_SECTOR_SHIFT),
        .max_write_zeroes_sectors = htole32(MAX_ZEROING_SECTORS),
        .max_discard_sectors = htole32(MAX_ZEROING_SECTORS),
        .discard_granularity = htole32(PHYSICAL_BLOCK_BYTES),
        .physical_block_bytes = htole16(PHYSICAL_BLOCK_BYTES),
        .logical_block_bytes = htole16(attachment->volume->block_bytes),
        .max_segments = htole16(MAX_SEGMENTS),
        .cache_policy = attachment->write_back ? RNBD_CACHE_WRITE_BACK | RNBD_CACHE_FUA : 0,
    };
}

/* The path is never logged: it is the client's text, and could be a credential pasted by mistake.
 */
static int refuse_open(struct session *session, int status, const char *reason)
{
    log_warning_about(session->tenant_id, "session %s cannot open a device: %s", session->id,
                      reason);
    return status;
}

RARELY_CALLED static int handle_open(struct session *session, struct rtrs_request *request,
                                     const struct rnbd_open *message)
{
    if (!can_take(request, sizeof(struct rnbd_open_response)) ||
        !memchr(message->path, '\0', sizeof(message->path)) ||
        message->access > RNBD_ACCESS_MIGRATION)
        return MALFORMED;

    struct attachment *attachment = session_find_by_id(session, message->path);
    if (atomic_load(&session->has_moved))
        return -EAGAIN;
    if (!attachment)
        return refuse_open(session, -ENOENT, "it has no such attachment");
    if (attachment->mode == ACCESS_READ_ONLY && message->access != RNBD_ACCESS_READ_ONLY)
        return refuse_open(session, -EROFS, "the attachment is read-only");
    if (atomic_load(&attachment->volume->failed))
        return refuse_open(session, -EREMOTEIO, "the volume has failed");

    struct rnbd_open_response response = describe(attachment);
    memcpy(request->data, &response, sizeof(response));
    session_note_open(session, attachment, true);
    return 0;
}

RARELY_CALLED static int handle_close(struct session *session, const struct rtrs_request *request,
                                      const struct rnbd_close *message)
{
    if (request->kind != RTRS_WRITE)
        return MALFORMED;
    session_note_open(session, session_find_device(session, le32toh(message->device_id)), false);
    return 0;
}

static int read_op(const struct rtrs_request *request, uint32_t op, struct store_io *io)
{
    switch (op & RNBD_OP_MASK) {
    case RNBD_OP_READ:
        io->op = STORE_READ;
        return request->kind == RTRS_READ && request->data_bytes == io->bytes ? 0 : MALFORMED;
    case RNBD_OP_WRITE:
        io->op = STORE_WRITE;
        return request->kind == RTRS_WRITE && request->data_bytes == io->bytes ? 0 : MALFORMED;
    case RNBD_OP_FLUSH:
        io->op = STORE_FLUSH;
        return request->data_bytes ? MALFORMED : 0;
    case RNBD_OP_DISCARD:
    case RNBD_OP_WRITE_ZEROES:
        io->op = STORE_ZERO;
        io->is_discard = (op & RNBD_OP_MASK) == RNBD_OP_DISCARD;
        io->keep_allocated = !io->is_discard && op & RNBD_FLAG_NO_UNMAP;
        if (request->kind != RTRS_WRITE)
            return MALFORMED;
        /* With data, this is the write-same of older clients, and must not pass for zeroing. */
        return request->data_bytes ? -EOPNOTSUPP : 0;
    default:
        return -EOPNOTSUPP;
    }
}

FLATTENED static void io_done(struct io *io, int status)
{
    rtrs_answer(CONTAINER_OF(io, struct rnbd_request_state, io)->request, status);
}

static void spare_read_done(struct io *io, int status)
{
    struct rtrs_request *request = CONTAINER_OF(io, struct rnbd_request_state, io)->request;

    if (status == 0)
        memcpy(request->data, request->spare, request->data_bytes);
    rtrs_answer(request, status);
}

/* The client can change its buffer while the disks work on it, which would spoil their checksums or
 * mirrors. So the IO uses a private buffer. Reads do too, since Btrfs repairs a mirror from the
 * buffer that it has read into. */
static void use_private_buffer(const struct rtrs_request *request, struct io *io)
{
    io->request.data = request->spare;
    if (io->request.op == STORE_WRITE)
        memcpy(request->spare, request->data, request->data_bytes);
    else if (io->request.op == STORE_READ)
        io->done = spare_read_done;
}

static int handle_io(struct session *session, struct rtrs_request *request,
                     const struct rnbd_io *message)
{
    struct rnbd_request_state *state = request->state;
    struct store_io *io = &state->io.request;
    uint64_t sector = le64toh(message->sector);
    uint32_t op = le32toh(message->op);

    /* A sector number that is too large to convert to bytes stays out of range, and does not wrap
     * into the volume. */
    io->offset = MIN(sector, UINT64_MAX >> RNBD_SECTOR_SHIFT) << RNBD_SECTOR_SHIFT;
    io->bytes = le32toh(message->bytes);
    io->data = request->data;
    io->durable = op & RNBD_FLAG_FUA;
    io->flush_first = op & RNBD_FLAG_PREFLUSH;
    int r = read_op(request, op, io);
    if (r)
        return r;

    struct attachment *attachment = session_find_device(session, le32toh(message->device_id));
    if (!attachment) /* an honest client gets here only after a fence */
        return atomic_load(&session->has_moved) ? -EIO : -EREMOTEIO;
    state->request = request;
    state->io.done = io_done;
    if (RELAXED_LOAD(&attachment->volume->needs_stable_buffers) && request->spare)
        use_private_buffer(request, &state->io);
    attachment_submit(attachment, &state->io);
    return ANSWERED_LATER;
}

static int dispatch(struct session *session, struct rtrs_request *request, const void *message,
                    size_t bytes)
{
    const struct rnbd_header *header = message;

    if (bytes < sizeof(*header))
        return MALFORMED;
    switch (le16toh(header->type)) {
    case RNBD_IO:
        return bytes < sizeof(struct rnbd_io) ? MALFORMED : handle_io(session, request, message);
    case RNBD_OPEN:
        return bytes < sizeof(struct rnbd_open) ? MALFORMED
                                                : handle_open(session, request, message);
    case RNBD_SESSION_INFO:
        return bytes < sizeof(struct rnbd_session_info) ? MALFORMED
                                                        : handle_session_info(request, message);
    case RNBD_CLOSE:
        return bytes < sizeof(struct rnbd_close) ? MALFORMED
                                                 : handle_close(session, request, message);
    default:
        return MALFORMED;
    }
}

void rnbd_handle_request(void *user, struct rtrs_request *request, const void *message,
                         size_t message_bytes)
{
    int r = dispatch(user, request, message, message_bytes);

    if (r == MALFORMED)
        rtrs_reject(request, "the client sent a malformed RNBD message");
    else if (r != ANSWERED_LATER)
        rtrs_answer(request, r);
}

void rnbd_abandon_request(struct rtrs_request *request)
{
    attachment_abandon(&((struct rnbd_request_state *)request->state)->io);
}
