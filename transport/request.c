#include "transport/request.h"

#include <string.h>

#include "common/macros.h"

enum {
    SHORT_MESSAGE_BYTES = 32
};

/* A copy of a constant size takes a few instructions, and one of a variable size about fifty. */
static inline void copy_out(void *copy, const uint8_t *source, size_t bytes, size_t room,
                            size_t usual_bytes)
{
    if (bytes <= usual_bytes && usual_bytes <= room)
        memcpy(copy, source, usual_bytes);
    else
        memcpy(copy, source, MIN(bytes, room));
}

static const char *parse_read_buffer(const struct wire_header *header,
                                     struct parsed_request *request)
{
    if (le16toh(header->buffer_count) > 1)
        return "a read names more than one buffer";
    if (!header->buffer_count)
        return request->data_bytes ? "a read names no buffer for its data" : NULL;
    if (le32toh(header->buffer.bytes) != request->data_bytes)
        return "a read's buffer differs in size from its data";

    request->invalidate = le16toh(header->flags) & WIRE_NEED_INVALIDATE;
    request->buffer_address = le64toh(header->buffer.address);
    request->buffer_key = le32toh(header->buffer.key);
    return NULL;
}

const char *request_parse(const uint8_t *chunk, uint32_t chunk_bytes, uint32_t max_io_bytes,
                          uint32_t header_offset, struct parsed_request *request)
{
    struct wire_header header = {0};

    if (header_offset >= chunk_bytes)
        return "a request lies outside its chunk";
    size_t room = chunk_bytes - header_offset;
    copy_out(&header, chunk + header_offset, sizeof(header), room, sizeof(header));
    /* Without this, the compiler may drop the copy and read the chunk again at each use. */
    __asm__ volatile("" : : "r"(&header) : "memory");

    if (le16toh(header.type) != WIRE_WRITE && le16toh(header.type) != WIRE_READ)
        return "a request is of an unknown type";
    request->kind = le16toh(header.type) == WIRE_READ ? RTRS_READ : RTRS_WRITE;
    if (wire_header_bytes(request->kind, header.buffer_count) > room)
        return "a request's header runs past the end of its chunk";

    request->message_bytes = le16toh(header.message_bytes);
    if (request->message_bytes > MIN(header_offset, sizeof(request->message)))
        return "a request's message is too long";
    request->data_bytes = header_offset - request->message_bytes;
    if (request->data_bytes > max_io_bytes)
        return "a request's data is too long";
    copy_out(request->message, chunk + request->data_bytes, request->message_bytes,
             chunk_bytes - request->data_bytes, SHORT_MESSAGE_BYTES);

    request->invalidate = false;
    request->buffer_address = request->buffer_key = 0;
    return request->kind == RTRS_READ ? parse_read_buffer(&header, request) : NULL;
}
