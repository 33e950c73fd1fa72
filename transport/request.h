/* Reads a request out of a chunk that the client may be rewriting at the same moment. */
#pragma once

#include "transport/wire.h"

struct parsed_request {
    enum rtrs_kind kind;
    uint32_t data_bytes;
    bool invalidate; /* the client wants its buffer's key invalidated with the answer */
    uint32_t buffer_key;
    uint64_t buffer_address;
    size_t message_bytes;
    uint8_t message[RTRS_MAX_MESSAGE_BYTES];
};

/* Copies each byte once and checks only the copy. Returns NULL, or a text that says what is
 * wrong. */
const char *request_parse(const uint8_t *chunk, uint32_t chunk_bytes, uint32_t max_io_bytes,
                          uint32_t header_offset, struct parsed_request *request);
