#include "transport/nvme_capsule.h"

#include <endian.h>
#include <string.h>

enum {
    FLAGS_FUSED = 0x03,
    FLAGS_POINTER_SHIFT = 6,
    POINTER_SGL = 1,
    POINTER_SGL_FOR_METADATA = 2,

    /* The low bits of an opcode. */
    SENDS_DATA = 1,
    RECEIVES_DATA = 2,

    SGL_KIND_SHIFT = 4,
    SGL_DATA = 0x0,
    SGL_KEYED_DATA = 0x4,
    SGL_AT_OFFSET = SGL_DATA << SGL_KIND_SHIFT | 0x1,
    SGL_KEYED = SGL_KEYED_DATA << SGL_KIND_SHIFT,
    SGL_KEYED_TO_INVALIDATE = SGL_KEYED | 0xf,
    SGL_OF_TRANSPORT = 0x5 << SGL_KIND_SHIFT | 0xa,
};

static uint16_t read_in_capsule(unsigned direction, uint32_t in_capsule_bytes,
                                struct nvme_transfer *transfer)
{
    if (direction != SENDS_DATA)
        return NVME_REFUSED(NVME_SC_SGL_INVALID_TYPE);
    if (transfer->address > in_capsule_bytes)
        return NVME_REFUSED(NVME_SC_SGL_INVALID_OFFSET);
    if (transfer->bytes > in_capsule_bytes - transfer->address)
        return NVME_REFUSED(NVME_SC_SGL_INVALID_DATA);
    transfer->kind = NVME_IN_CAPSULE;
    return 0;
}

static uint16_t read_outside_capsule(unsigned direction, uint32_t max_bytes,
                                     struct nvme_transfer *transfer)
{
    if (!transfer->bytes)
        return 0;
    if (transfer->bytes > max_bytes)
        return NVME_REFUSED(NVME_SC_INVALID_FIELD);
    transfer->kind = direction == SENDS_DATA ? NVME_FROM_HOST : NVME_TO_HOST;
    return 0;
}

uint16_t nvme_capsule_read(enum nvmf_trtype transport, const struct nvme_sqe *sqe,
                           uint32_t in_capsule_bytes, uint32_t max_bytes,
                           struct nvme_transfer *transfer)
{
    unsigned code = sqe->opcode == nvme_admin_fabrics ? sqe->fabrics_type : sqe->opcode;
    unsigned direction = code & (SENDS_DATA | RECEIVES_DATA);
    unsigned pointer = sqe->flags >> FLAGS_POINTER_SHIFT;

    *transfer = (struct nvme_transfer){NVME_NO_DATA};
    if (sqe->flags & FLAGS_FUSED || (pointer != POINTER_SGL && pointer != POINTER_SGL_FOR_METADATA))
        return NVME_REFUSED(NVME_SC_INVALID_FIELD);
    /* No command that we support transfers data in both directions, so such a command is refused
     * later for its opcode. */
    if (direction != SENDS_DATA && direction != RECEIVES_DATA)
        return 0;
    transfer->address = le64toh(sqe->sgl.address);
    transfer->bytes = le32toh(sqe->sgl.bytes);
    uint8_t type = sqe->sgl.type;
    if (type == SGL_AT_OFFSET)
        return read_in_capsule(direction, in_capsule_bytes, transfer);
    if (transport == NVMF_TRTYPE_RDMA && (type == SGL_KEYED || type == SGL_KEYED_TO_INVALIDATE)) {
        transfer->key = le32toh(sqe->sgl.key);
        transfer->invalidates = type == SGL_KEYED_TO_INVALIDATE;
        transfer->bytes &= 0xffffff;
    } else if (transport != NVMF_TRTYPE_TCP || type != SGL_OF_TRANSPORT) {
        return NVME_REFUSED(NVME_SC_SGL_INVALID_TYPE);
    }
    return read_outside_capsule(direction, max_bytes, transfer);
}

enum nvme_rejection nvme_capsule_read_request(const void *data, size_t bytes, uint16_t *queue_id,
                                              uint16_t *entries)
{
    struct {
        uint16_t format, queue_id, receive_entries, last_send_entry;
    } request;

    if (bytes < NVME_CM_DATA_BYTES)
        return NVME_REJECT_LENGTH;
    memcpy(&request, data, sizeof(request));
    uint32_t count = le16toh(request.last_send_entry) + 1;
    if (request.format)
        return NVME_REJECT_FORMAT;
    if (le16toh(request.queue_id) > NVME_MAX_IO_QUEUES)
        return NVME_REJECT_QUEUE_ID;
    if (count < NVME_LEAST_ENTRIES ||
        count > (request.queue_id ? NVME_MAX_ENTRIES : NVME_ADMIN_ENTRIES))
        return NVME_REJECT_SEND_SIZE;
    if (le16toh(request.receive_entries) < count - 1)
        return NVME_REJECT_RECEIVE_SIZE;
    *queue_id = le16toh(request.queue_id);
    *entries = count;
    return 0;
}
