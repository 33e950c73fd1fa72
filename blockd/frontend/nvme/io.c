/* The commands of an IO queue. Each becomes at most one IO on an attachment. */
#include <errno.h>

#include "blockd/frontend/nvme/internal.h"

enum {
    CONTROL_SHIFT = 16,
    /* Linux turns this status into EREMOTEIO, which dm-multipath does not retry. */
    VOLUME_UNUSABLE = NVME_REFUSED(NVME_SC_NS_NOT_READY),
    /* Linux turns this status into EIO, which dm-multipath retries. Without Do Not Retry, Linux
     * itself would try this node again without end. */
    VOLUME_ELSEWHERE = NVME_REFUSED(PATH_ERROR),
    /* Returned in place of a status, for a command that succeeds without any IO. */
    NOTHING_TO_DO = ANSWERED_LATER - 1,
};

RARELY_CALLED static uint16_t explain_missing(const struct session *session, uint32_t nsid)
{
    if (!is_valid_nsid(session, nsid))
        return INVALID_NAMESPACE;
    if (atomic_load(&session->has_moved))
        return VOLUME_ELSEWHERE;
    /* An honest host names an NSID that the session once had only if that attachment has been
     * fenced. */
    return nsid <= session->highest_device_id ? VOLUME_UNUSABLE : INVALID_FIELD;
}

RARELY_CALLED static uint16_t translate(int status)
{
    switch (status) {
    case -EINVAL:
        return NVME_REFUSED(NVME_SC_LBA_RANGE);
    case -EROFS:
        return NVME_REFUSED(NVME_SC_NS_WRITE_PROTECTED);
    case -ENOSPC:
        return NVME_REFUSED(NVME_SC_CAP_EXCEEDED);
    case -EIO:
        return VOLUME_ELSEWHERE;
    default:
        return VOLUME_UNUSABLE;
    }
}

FLATTENED static void io_done(struct io *io, int status)
{
    nvme_answer(CONTAINER_OF(io, struct request_state, io)->request, status ? translate(status) : 0,
                0);
}

/* A block number that is too large to convert to bytes stays out of range, and does not wrap into
 * the volume. */
static void set_range(struct store_io *io, const struct volume *volume, uint64_t first,
                      uint32_t count)
{
    unsigned shift = __builtin_ctz(volume->block_bytes);

    io->offset = MIN(first, UINT64_MAX >> shift) << shift;
    io->bytes = count << shift;
}

static uint16_t read_blocks(const struct nvme_request *request, const struct volume *volume,
                            struct store_io *io)
{
    const struct nvme_sqe *sqe = &request->sqe;
    uint16_t control = le32toh(sqe->cdw12) >> CONTROL_SHIFT;

    set_range(io, volume, (uint64_t)le32toh(sqe->cdw11) << 32 | le32toh(sqe->cdw10),
              (uint16_t)le32toh(sqe->cdw12) + 1);
    io->durable = control & NVME_IO_FUA;
    io->keep_allocated = io->op == STORE_ZERO && !(control & NVME_IO_DEAC);
    if (io->op == STORE_ZERO || io->bytes == request->data_bytes)
        return 0;
    return io->bytes > queue_of(request)->geometry.max_io_bytes ? INVALID_FIELD : INVALID_LENGTH;
}

/* Deallocation is only a hint, so any blocks beyond the limits in Identify are left as they are. */
RARELY_CALLED static uint16_t read_discard(const struct nvme_request *request,
                                           const struct volume *volume, struct store_io *io)
{
    const struct nvme_dsm_range *ranges = request->data;
    size_t count = (uint8_t)le32toh(request->sqe.cdw10) + 1;
    uint64_t blocks = volume->size_bytes / volume->block_bytes;

    if (request->data_bytes < count * sizeof(*ranges))
        return INVALID_LENGTH;
    for (size_t i = 0; i < count; i++) {
        uint64_t first = le64toh(ranges[i].slba);
        if (first > blocks || le32toh(ranges[i].nlb) > blocks - first)
            return NVME_REFUSED(NVME_SC_LBA_RANGE);
    }
    io->is_discard = true;
    set_range(io, volume, le64toh(ranges->slba), MIN(le32toh(ranges->nlb), MAX_DISCARD_BLOCKS));
    return io->bytes && le32toh(request->sqe.cdw11) & NVME_DSMGMT_AD ? 0 : NOTHING_TO_DO;
}

static const struct {
    uint32_t effects; /* 0 for an opcode that is not known */
    enum store_op op;
} commands[] = {
    [nvme_cmd_flush] = {NVME_CMD_EFFECTS_CSUPP, STORE_FLUSH},
    [nvme_cmd_read] = {NVME_CMD_EFFECTS_CSUPP, STORE_READ},
    [nvme_cmd_write] = {NVME_CMD_EFFECTS_CSUPP | NVME_CMD_EFFECTS_LBCC, STORE_WRITE},
    [nvme_cmd_write_zeroes] = {NVME_CMD_EFFECTS_CSUPP | NVME_CMD_EFFECTS_LBCC, STORE_ZERO},
    [nvme_cmd_dsm] = {NVME_CMD_EFFECTS_CSUPP | NVME_CMD_EFFECTS_LBCC, STORE_ZERO},
};

uint16_t io_handle(struct nvme_request *request)
{
    struct request_state *state = request->state;
    struct store_io *io = &state->io.request;
    uint8_t opcode = request->sqe.opcode;
    uint32_t nsid = le32toh(request->sqe.nsid);
    struct attachment *attachment = session_find_device(session_of(request), nsid);

    if (opcode >= ARRAY_COUNT(commands) || !commands[opcode].effects)
        return INVALID_OPCODE;
    if (!attachment)
        return explain_missing(session_of(request), nsid);
    if (request->queue->exposes_data &&
        (opcode == nvme_cmd_dsm || RELAXED_LOAD(&attachment->volume->needs_stable_buffers)))
        nvme_make_private(request);
    io->op = commands[opcode].op;
    io->data = request->data;
    io->offset = io->bytes = 0;
    io->durable = io->keep_allocated = io->is_discard = false;

    uint16_t status = 0;
    if (opcode == nvme_cmd_dsm)
        status = read_discard(request, attachment->volume, io);
    else if (opcode != nvme_cmd_flush)
        status = read_blocks(request, attachment->volume, io);
    if (status)
        return status == NOTHING_TO_DO ? 0 : status;
    state->request = request;
    state->io.done = io_done;
    struct stale_guard *guard = session_of(request)->nvme.stale_guard;
    if (!guard || !store_op_changes(io->op) || !stale_guard_holds(guard, state))
        attachment_submit(attachment, &state->io);
    return ANSWERED_LATER;
}

void io_resume(struct request_state *state)
{
    const struct session *session = session_of(state->request);
    uint32_t nsid = le32toh(state->request->sqe.nsid);
    struct attachment *attachment = session_find_device(session, nsid);

    if (attachment)
        attachment_submit(attachment, &state->io);
    else
        nvme_answer(state->request, explain_missing(session, nsid), 0);
}

void io_list_effects(struct nvme_cmd_effects_log *log)
{
    for (size_t opcode = 0; opcode < ARRAY_COUNT(commands); opcode++)
        log->iocs[opcode] = htole32(commands[opcode].effects);
}
