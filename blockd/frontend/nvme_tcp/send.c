/* Builds the PDUs that the controller sends, and keeps them until they have gone. */
#include "blockd/frontend/nvme_tcp/internal.h"

enum {
    NO_HEAD = 0xffff,
    PIECES_PER_OUTPUT = 3,
};

static struct tcp_queue *queue_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct tcp_queue, stream);
}

static size_t put_transfer(uint8_t *place, const struct tcp_queue *queue,
                           const struct tcp_slot *slot, enum pdu_type type, uint8_t flags)
{
    bool has_data = type == PDU_CONTROLLER_DATA;
    struct pdu_transfer header = {{type, flags, .header_bytes = sizeof(header)},
                                  .command_id = slot->request.sqe.id,
                                  .tag = has_data ? 0 : htole16(slot->tag),
                                  .bytes = htole32(slot->request.data_bytes)};

    return pdu_put_header(place, &header.common, queue->rules.digests,
                          has_data ? slot->request.data_bytes : 0);
}

static size_t put_response(uint8_t *place, const struct tcp_queue *queue,
                           const struct tcp_slot *slot)
{
    struct pdu_response header = {{PDU_RESPONSE, .header_bytes = sizeof(header)},
                                  {htole64(slot->result),
                                   htole16(queue->omits_head ? NO_HEAD : queue->head),
                                   htole16(queue->has_connected ? queue->nvme.id : 0),
                                   slot->request.sqe.id, htole16(slot->status << 1)}};

    return pdu_put_header(place, &header.common, queue->rules.digests, 0);
}

static void put_data(struct tcp_output *output, const struct tcp_queue *queue,
                     const struct tcp_slot *slot)
{
    /* Without flow control, a response that has no result tells the host nothing. */
    bool is_enough = queue->omits_head && !slot->result;

    output->data_bytes = slot->request.data_bytes;
    output->head_bytes = put_transfer(output->bytes, queue, slot, PDU_CONTROLLER_DATA,
                                      PDU_LAST | (is_enough ? PDU_SUCCESS : 0));
    uint8_t *tail = output->bytes + output->head_bytes, *end = tail;
    if (queue->rules.digests & PDU_DATA_DIGEST) {
        const uint32_t digest = pdu_digest(slot->request.data, output->data_bytes);
        end = mempcpy(end, &digest, sizeof(digest));
    }
    if (!is_enough)
        end += put_response(end, queue, slot);
    output->tail_bytes = end - tail;
}

void tcp_put_answer(struct tcp_queue *queue, struct tcp_slot *slot)
{
    struct tcp_output *output = &slot->answer;

    slot->stage = SLOT_ANSWERED;
    output->is_answer = true;
    output->data_bytes = output->tail_bytes = 0;
    if (slot->transfer == NVME_TO_HOST && !slot->status)
        put_data(output, queue, slot);
    else
        output->head_bytes = put_response(output->bytes, queue, slot);
    list_append(&queue->outputs, &output->link);
    queue->answer_count++;
}

void tcp_put_ready_to_transfer(struct tcp_queue *queue, struct tcp_slot *slot)
{
    struct tcp_output *output = &slot->ready_to_transfer;

    output->head_bytes = put_transfer(output->bytes, queue, slot, PDU_READY_TO_TRANSFER, 0);
    list_append(&queue->outputs, &output->link);
}

void tcp_put_greeting(struct tcp_queue *queue)
{
    queue->greeting = (struct pdu_connect){
        {PDU_CONNECT_RESPONSE, .header_bytes = sizeof(queue->greeting),
         .bytes = htole32(sizeof(queue->greeting))},
        .digests = queue->rules.digests,
        .max_host_data_bytes = htole32(PDU_MAX_HOST_DATA_BYTES),
    };
    queue->greeting_bytes = sizeof(queue->greeting);
}

void tcp_gather_outputs(struct stream *stream)
{
    struct tcp_queue *queue = queue_of(stream);

    stream_add_piece(stream, &queue->greeting, queue->greeting_bytes);
    list_for_each (struct tcp_output, output, &queue->outputs, link) {
        if (!stream_has_room(stream, PIECES_PER_OUTPUT))
            break;
        stream_add_piece(stream, output->bytes, output->head_bytes);
        if (!output->data_bytes)
            continue;
        stream_add_piece(stream, CONTAINER_OF(output, struct tcp_slot, answer)->request.data,
                         output->data_bytes);
        stream_add_piece(stream, output->bytes + output->head_bytes, output->tail_bytes);
    }
}

void tcp_release_sent(struct stream *stream)
{
    struct tcp_queue *queue = queue_of(stream);

    if (!stream_take_sent(stream, queue->greeting_bytes))
        return;
    queue->greeting_bytes = 0;
    list_for_each (struct tcp_output, output, &queue->outputs, link) {
        size_t bytes = output->head_bytes + output->data_bytes + output->tail_bytes;
        if (!stream_take_sent(stream, bytes))
            break;
        tcp_count_key_use(queue, bytes);
        list_remove(&output->link);
        if (output->is_answer) {
            queue->answer_count--;
            tcp_slot_release(queue, CONTAINER_OF(output, struct tcp_slot, answer));
        }
    }
}

RARELY_CALLED void tcp_terminate(struct tcp_queue *queue, struct pdu_fault fault,
                                 const void *header, size_t bytes)
{
    struct {
        struct pdu_termination termination;
        union pdu_header culprit;
    } pdu = {.termination = {{PDU_CONTROLLER_TERMINATION, .header_bytes = sizeof(pdu.termination),
                              .bytes = htole32(sizeof(pdu.termination) + bytes)},
                             .status = htole16(fault.status),
                             .field = htole32(fault.field)}};

    memcpy(&pdu.culprit, header, bytes);
    if (fault.status != PDU_NO_REPLY && !queue->stream.sending &&
        stream_is_between_messages(&queue->stream))
        channel_try_send(queue->stream.channel, &pdu, sizeof(pdu.termination) + bytes);
    tcp_fail(queue, fault.reason);
}
