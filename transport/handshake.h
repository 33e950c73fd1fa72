/* Reads the messages of a handshake, on either side. Nothing here touches a device. */
#pragma once

#include "transport/wire.h"

/* Returns 0, or the errno to reject the connection with and a reason. */
int handshake_read_connect(const void *bytes, size_t count, uint32_t max_connections,
                           struct wire_connect *request, const char **reason);

bool handshake_is_info_request(const struct wire_info_request *request, size_t count);

/* Returns 0, the errno with which the server has refused, or -ECONNRESET if the bytes are not a
 * reply of an RTRS server. */
int handshake_read_reply(const void *bytes, size_t count, struct wire_accept *reply);

/* The chunks that a server offers to a path. */
struct offer {
    struct rtrs_geometry geometry;
    uint32_t chunk_bytes;
};

int handshake_read_offer(const struct wire_accept *reply, struct offer *offer);

struct remote_chunk {
    uint64_t address;
    uint32_t key;
};

int handshake_read_chunks(const struct offer *offer, const struct wire_info_response *response,
                          size_t count, struct remote_chunk chunks[RTRS_MAX_QUEUE_DEPTH]);
