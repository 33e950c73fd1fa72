/* Builds replies, and keeps track of how much of them has been sent. */
#include "blockd/frontend/nbd/internal.h"

static uint8_t *put_simple(struct nbd_request *request, enum nbd_error error)
{
    uint8_t *place = nbd_put(request->header, NBD_SIMPLE_REPLY_MAGIC, 4);

    place = nbd_put(place, error, 4);
    return nbd_put(place, request->cookie, 8);
}

/* Every structured reply is a single chunk. `fields_bytes` are to follow in the header. */
static uint8_t *put_chunk(struct nbd_request *request, unsigned type, uint32_t fields_bytes)
{
    uint8_t *place = nbd_put(request->header, NBD_CHUNK_MAGIC, 4);

    place = nbd_put(place, NBD_CHUNK_FLAG_DONE, 2);
    place = nbd_put(place, type, 2);
    place = nbd_put(place, request->cookie, 8);
    return nbd_put(place, fields_bytes + request->payload_bytes, 4);
}

/* Rewrites the store's extents in place, and returns their size. */
static uint32_t encode_extents(const struct nbd_request *request)
{
    const struct store_io *io = &request->io.request;
    uint32_t count = io->extent_count;
    struct store_extent *extents = io->data;

    static_assert(sizeof(*extents) == 8, "a descriptor takes an extent's place");
    for (uint32_t i = 0; i < count; i++) {
        struct store_extent extent = extents[i];
        uint8_t *place = nbd_put((uint8_t *)&extents[i], extent.bytes, 4);
        nbd_put(place, extent.is_hole ? NBD_STATE_HOLE | NBD_STATE_ZERO : 0, 4);
    }
    return count * sizeof(*extents);
}

static uint8_t *put_header(struct nbd_request *request, enum nbd_error error)
{
    bool is_read = request->command == NBD_CMD_READ;
    bool has_data = is_read || request->command == NBD_CMD_BLOCK_STATUS;

    request->payload_bytes = is_read && !error ? request->io.request.bytes : 0;
    if (!has_data || !request->transmission->structured)
        return put_simple(request, error);
    if (error) /* with an empty message */
        return nbd_put(nbd_put(put_chunk(request, NBD_CHUNK_ERROR, 6), error, 4), 0, 2);
    if (is_read)
        return nbd_put(put_chunk(request, NBD_CHUNK_DATA, 8), request->io.request.offset, 8);
    request->payload_bytes = encode_extents(request);
    return nbd_put(put_chunk(request, NBD_CHUNK_BLOCK_STATUS, 4), NBD_ALLOCATION_CONTEXT_ID, 4);
}

void nbd_reply(struct nbd_request *request, enum nbd_error error)
{
    request->header_bytes = put_header(request, error) - request->header;
    list_append(&request->transmission->replies, &request->link);
}

void nbd_gather_replies(struct stream *stream)
{
    list_for_each (struct nbd_request, request, &nbd_transmission_of(stream)->replies, link) {
        if (!stream_has_room(stream, 2))
            break;
        stream_add_piece(stream, request->header, request->header_bytes);
        stream_add_piece(stream, request->io.request.data, request->payload_bytes);
    }
}

void nbd_release_sent(struct stream *stream)
{
    list_for_each (struct nbd_request, request, &nbd_transmission_of(stream)->replies, link) {
        if (!stream_take_sent(stream, request->header_bytes + request->payload_bytes))
            break;
        nbd_request_release(request);
    }
}
