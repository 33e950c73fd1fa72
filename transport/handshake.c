#include "transport/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/pages.h"

int handshake_read_connect(const void *bytes, size_t count, uint32_t max_connections,
                           struct wire_connect *request, const char **reason)
{
    *reason = "it does not speak RTRS 2";
    if (count < sizeof(*request))
        return -EPROTONOSUPPORT;
    memcpy(request, bytes, sizeof(*request));
    if (!wire_is_compatible(request->magic, request->version))
        return -EPROTONOSUPPORT;
    *reason = "its number is beyond its path's count of connections";
    if (le16toh(request->connection) >= le16toh(request->connection_count))
        return -EINVAL;
    *reason = "its path asks for too many connections";
    return le16toh(request->connection_count) > max_connections ? -E2BIG : 0;
}

bool handshake_is_info_request(const struct wire_info_request *request, size_t count)
{
    return count == sizeof(*request) && le16toh(request->type) == WIRE_INFO_REQUEST &&
           memchr(request->name, '\0', sizeof(request->name));
}

int handshake_read_reply(const void *bytes, size_t count, struct wire_accept *reply)
{
    if (count < sizeof(*reply))
        return -ECONNRESET;
    memcpy(reply, bytes, sizeof(*reply));
    if (!wire_is_compatible(reply->magic, reply->version))
        return -ECONNRESET;
    return -abs((int16_t)le16toh(reply->status));
}

int handshake_read_offer(const struct wire_accept *reply, struct offer *offer)
{
    struct rtrs_geometry geometry = {le16toh(reply->queue_depth), le32toh(reply->max_io_bytes)};
    uint64_t chunk_bytes = (uint64_t)geometry.max_io_bytes + le32toh(reply->header_room);

    if (!geometry.queue_depth || geometry.max_io_bytes < PAGE_BYTES ||
        le32toh(reply->header_room) < RTRS_MAX_MESSAGE_BYTES + sizeof(struct wire_header) ||
        chunk_bytes > UINT64_C(1) << immediate_offset_bits(geometry.queue_depth))
        return -EPROTO;
    *offer = (struct offer){geometry, chunk_bytes};
    return 0;
}

/* Each descriptor holds one or more chunks. Chunks beyond the client's own queue depth go
 * unused. */
int handshake_read_chunks(const struct offer *offer, const struct wire_info_response *response,
                          size_t count, struct remote_chunk chunks[RTRS_MAX_QUEUE_DEPTH])
{
    uint64_t found = 0;

    if (count < sizeof(*response) || le16toh(response->type) != WIRE_INFO_RESPONSE ||
        count < wire_info_response_bytes(le16toh(response->buffer_count)))
        return -EPROTO;
    for (unsigned index = 0; index < le16toh(response->buffer_count); index++) {
        const struct wire_buffer *buffer = &response->buffers[index];
        uint32_t within = le32toh(buffer->bytes) / offer->chunk_bytes;
        for (uint64_t i = 0; i < within && found + i < RTRS_MAX_QUEUE_DEPTH; i++) {
            chunks[found + i] = (struct remote_chunk){
                le64toh(buffer->address) + i * offer->chunk_bytes, le32toh(buffer->key)};
        }
        found += within;
    }
    return found == offer->geometry.queue_depth ? 0 : -EPROTO;
}
