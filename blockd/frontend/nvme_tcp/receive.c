/* Splits the incoming bytes into PDUs, and turns those into commands with their data. */
#include "blockd/frontend/nvme_tcp/internal.h"

enum {
    /* From this size on, data is received straight into its buffer. Less is cheaper to copy out of
     * one receive that brings several PDUs. */
    LARGE_PAYLOAD_BYTES = 16 * 1024,
    /* A receive takes only this much while such data may come next. It also bounds the work that a
     * queue can give the server's thread at once. */
    SHORT_INPUT_BYTES = 2048,
    DISABLES_FLOW_CONTROL = 1 << 18,
};

static size_t unread_bytes(const struct tcp_queue *queue)
{
    return queue->input_end - queue->input_start;
}

static bool peek(const struct tcp_queue *queue, void *into, size_t count)
{
    if (unread_bytes(queue) < count)
        return false;
    memcpy(into, queue->input + queue->input_start, count);
    return true;
}

static void deliver(struct tcp_queue *queue, struct tcp_slot *slot)
{
    if (slot->status) {
        tcp_put_answer(queue, slot);
        return;
    }
    slot->stage = SLOT_DELIVERED;
    queue->delivered_count++;
    queue->commands->ops->request(&slot->request);
}

static void start(struct tcp_queue *queue, struct tcp_slot *slot)
{
    if (slot->transfer != NVME_FROM_HOST) {
        deliver(queue, slot);
        return;
    }
    slot->stage = SLOT_FETCHING;
    slot->filled_bytes = 0;
    queue->fetching_count++;
    tcp_put_ready_to_transfer(queue, slot);
}

static void hand_out_buffers(struct tcp_queue *queue)
{
    while (queue->large_buffer_count && !list_is_empty(&queue->awaiting_buffer) &&
           !queue->failure) {
        struct tcp_slot *slot = list_first(&queue->awaiting_buffer, struct tcp_slot, link);
        list_remove(&slot->link);
        slot->request.data = queue->large_buffers[--queue->large_buffer_count];
        start(queue, slot);
    }
}

static void end_capsule(struct tcp_queue *queue, struct tcp_slot *slot)
{
    if (slot->status) {
        tcp_put_answer(queue, slot);
    } else if (slot->request.data_bytes > queue->rules.in_capsule_bytes) {
        list_append(&queue->awaiting_buffer, &slot->link);
        hand_out_buffers(queue);
    } else {
        if (slot->data_offset)
            memmove(slot->page, (char *)slot->page + slot->data_offset, slot->request.data_bytes);
        start(queue, slot);
    }
}

static void end_host_data(struct tcp_queue *queue, struct tcp_slot *slot)
{
    slot->filled_bytes += queue->layout.data_bytes;
    if (slot->filled_bytes < slot->request.data_bytes)
        return;
    queue->fetching_count--;
    deliver(queue, slot);
}

/* Returns whether the PDU is whole. A wrong digest of its data fails only its command. */
static bool take_payload(struct tcp_queue *queue)
{
    const struct pdu_layout *layout = &queue->layout;
    size_t count = MIN(layout->data_bytes - queue->payload_bytes, unread_bytes(queue));
    struct tcp_slot *slot = queue->filling;
    uint32_t digest;

    peek(queue, queue->payload + queue->payload_bytes, count);
    queue->input_start += count;
    queue->payload_bytes += count;
    if (queue->payload_bytes < layout->data_bytes)
        return false;
    if (layout->data_digest_bytes) {
        if (!peek(queue, &digest, sizeof(digest)))
            return false;
        queue->input_start += sizeof(digest);
        if (digest != pdu_digest(queue->payload, layout->data_bytes))
            slot->status = NVME_SC_TRAN_TPORT_ERROR;
    }
    queue->filling = NULL;
    (slot->stage == SLOT_FETCHING ? end_host_data : end_capsule)(queue, slot);
    return true;
}

static void expect_payload(struct tcp_queue *queue, struct tcp_slot *slot, void *into)
{
    queue->filling = slot;
    queue->payload = into;
    queue->payload_bytes = 0;
}

/* Only its Connect says what a queue is. Values beyond the limits are cut back, and the command
 * layer refuses the Connect since it differs. */
RARELY_CALLED static void read_connect(struct tcp_queue *queue, const struct nvme_sqe *sqe)
{
    uint32_t id = le32toh(sqe->cdw10) >> 16, entries = (uint16_t)le32toh(sqe->cdw11) + 1;

    if (sqe->opcode != nvme_admin_fabrics || sqe->fabrics_type != nvme_fabrics_type_connect)
        return;
    queue->nvme.id = MIN(id, NVME_MAX_IO_QUEUES);
    queue->nvme.entries =
        MAX(MIN(entries, id ? NVME_MAX_ENTRIES : NVME_ADMIN_ENTRIES), NVME_LEAST_ENTRIES);
    queue->omits_head = le32toh(sqe->cdw11) & DISABLES_FLOW_CONTROL;
    queue->head = 0;
}

static void begin_command(struct tcp_queue *queue, struct tcp_slot *slot,
                          const struct nvme_sqe *sqe)
{
    struct nvme_transfer transfer;

    if (!queue->has_connected)
        read_connect(queue, sqe);
    queue->head = queue->head + 1 < queue->nvme.entries ? queue->head + 1 : 0;
    slot->request.sqe = *sqe;
    slot->result = 0;
    slot->status = nvme_capsule_read(NVMF_TRTYPE_TCP, sqe, queue->layout.data_bytes,
                                     queue->max_bytes, &transfer);
    slot->transfer = transfer.kind;
    slot->request.data_bytes = transfer.bytes;
    slot->data_offset = transfer.kind == NVME_IN_CAPSULE ? transfer.address : 0;
    queue->has_used_buffers |= transfer.bytes || queue->layout.data_bytes;
    if (queue->layout.data_bytes)
        expect_payload(queue, slot, slot->page);
    else
        end_capsule(queue, slot);
}

static struct pdu_fault begin_host_data(struct tcp_queue *queue, const struct pdu_transfer *header)
{
    struct tcp_slot *slot = tcp_slot_at(queue, le16toh(header->tag));

    if (!slot || slot->stage != SLOT_FETCHING || slot->request.sqe.id != header->command_id)
        return PDU_FAULT_IN(pdu_transfer, tag, PDU_INVALID_FIELD,
                            "it sent data that it was not asked for");
    if (le32toh(header->offset) != slot->filled_bytes ||
        queue->layout.data_bytes > slot->request.data_bytes - slot->filled_bytes)
        return PDU_FAULT_IN(pdu_transfer, offset, PDU_OUT_OF_RANGE,
                            "it sent other data than it was asked for");
    expect_payload(queue, slot, (char *)slot->request.data + slot->filled_bytes);
    return (struct pdu_fault){0};
}

static struct pdu_fault begin_pdu(struct tcp_queue *queue, const union pdu_header *header)
{
    if (header->common.type == PDU_HOST_DATA)
        return begin_host_data(queue, &header->transfer);
    if (header->common.type == PDU_CONNECT_REQUEST) {
        queue->rules.is_connected = true;
        queue->rules.digests = header->connect.digests & (PDU_HEADER_DIGEST | PDU_DATA_DIGEST);
        tcp_put_greeting(queue);
        return (struct pdu_fault){0};
    }
    struct tcp_slot *slot = tcp_slot_take(queue);
    if (!slot)
        return (struct pdu_fault){"it has more commands under way than its queue has entries",
                                  .status = PDU_OUT_OF_SEQUENCE};
    begin_command(queue, slot, &header->command.sqe);
    return (struct pdu_fault){0};
}

/* The host can have an answer, and send its next command, before we learn that it has been sent. */
static bool awaits_slot(const struct tcp_queue *queue)
{
    return list_is_empty(&queue->free_slots) && (queue->answer_count || queue->awaits_admission);
}

/* Returns whether it has taken a header. */
static bool take_header(struct tcp_queue *queue)
{
    union pdu_header header;
    size_t bytes = sizeof(header.common);

    if (!peek(queue, &header, bytes))
        return false;
    struct pdu_fault fault = pdu_read_common(&header.common, &queue->rules, &queue->layout);
    if (!fault.reason) {
        if (!peek(queue, &header, queue->layout.header_bytes))
            return false;
        bytes = header.common.header_bytes;
        queue->input_start += queue->layout.header_bytes;
        fault = pdu_check_header(&header, &queue->layout);
    }
    if (!fault.reason)
        fault = begin_pdu(queue, &header);
    if (fault.reason)
        tcp_terminate(queue, fault, &header, bytes);
    return !fault.reason;
}

FLATTENED bool tcp_take_input(struct tcp_queue *queue)
{
    hand_out_buffers(queue);
    while (!queue->failure) {
        if (!queue->filling && unread_bytes(queue) && awaits_slot(queue))
            return false;
        if (!(queue->filling ? take_payload(queue) : take_header(queue)))
            break;
    }
    return !queue->failure;
}

bool tcp_is_input_due(const struct tcp_queue *queue)
{
    return queue->filling || unread_bytes(queue) || queue->fetching_count;
}

static size_t missing_large_payload(const struct tcp_queue *queue)
{
    size_t missing = queue->filling ? queue->layout.data_bytes - queue->payload_bytes : 0;

    return missing >= LARGE_PAYLOAD_BYTES ? missing : 0;
}

struct iovec tcp_input_space(struct tcp_queue *queue, bool *is_payload)
{
    size_t kept = unread_bytes(queue), missing = missing_large_payload(queue);
    bool is_short = queue->fetching_count || !tcp_is_admitted(queue);

    memmove(queue->input, queue->input + queue->input_start, kept);
    queue->input_start = 0;
    queue->input_end = kept;
    *is_payload = missing;
    if (missing)
        return (struct iovec){queue->payload + queue->payload_bytes, missing};
    return (struct iovec){queue->input + kept,
                          is_short ? SHORT_INPUT_BYTES : TCP_INPUT_BYTES - kept};
}

void tcp_received(struct tcp_queue *queue, size_t count)
{
    queue->has_heard = true;
    tcp_count_key_use(queue, count);
    if (missing_large_payload(queue))
        queue->payload_bytes += count;
    else
        queue->input_end += count;
}
