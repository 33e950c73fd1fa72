/* RTRS on the wire. Fields are little-endian; immediates are big-endian. */
#pragma once

#include <assert.h>
#include <endian.h>
#include <stdint.h>

#include "transport/rtrs.h"

#define WIRE_PACKED __attribute__((packed))

enum {
    WIRE_MAGIC = 0x1bbd,
    WIRE_VERSION = 0x0200,      /* only the high byte has to match */
    WIRE_FLAG_NEW_RKEY = 0x2,   /* in wire_accept.flags */
    WIRE_NEED_INVALIDATE = 0x1, /* in wire_header.flags */
    /* The kernel client wants at least 2088, and a whole page keeps chunks aligned. */
    WIRE_HEADER_ROOM = 4096,
    WIRE_MAX_ERRNO = 511,
    WIRE_REJECT_BY_CONSUMER = 28, /* the CM's reason for a rejection that carries RTRS's data */
};

enum wire_type {
    WIRE_INFO_REQUEST,
    WIRE_INFO_RESPONSE,
    WIRE_WRITE,
    WIRE_READ,
    WIRE_NEW_KEY,
};

/* The private data of a connect request. */
struct WIRE_PACKED wire_connect {
    uint16_t cm_bytes;
    uint16_t magic;
    uint16_t version;
    uint16_t connection;
    uint16_t connection_count;
    uint16_t attempt;
    uint8_t path_id[16];
    struct rtrs_client_id client;
    uint8_t first; /* bit 0: the server need not know the session yet */
    uint8_t reserved[11];
};
static_assert(sizeof(struct wire_connect) == 56, "fixed by the protocol");

/* The private data of an accept or a reject. */
struct WIRE_PACKED wire_accept {
    uint16_t magic;
    uint16_t version;
    uint16_t status; /* 0, or a negative errno */
    uint16_t queue_depth;
    uint32_t max_io_bytes;
    uint32_t header_room;
    uint32_t flags;
    uint8_t reserved[36];
};
static_assert(sizeof(struct wire_accept) == 56, "fixed by the protocol");

struct WIRE_PACKED wire_buffer {
    uint64_t address;
    uint32_t key;
    uint32_t bytes;
};
static_assert(sizeof(struct wire_buffer) == 16, "fixed by the protocol");

struct WIRE_PACKED wire_info_request {
    uint16_t type;
    char name[RTRS_NAME_SIZE];
    uint8_t reserved[15];
};
static_assert(sizeof(struct wire_info_request) == 272, "fixed by the protocol");

struct WIRE_PACKED wire_info_response {
    uint16_t type;
    uint16_t buffer_count;
    uint32_t reserved;
    struct wire_buffer buffers[];
};
static_assert(sizeof(struct wire_info_response) == 8, "fixed by the protocol");

/* The last part of a request in its chunk, after the payload and the message. A write's header
 * stops before `flags`. A read's header includes `buffer` only if the read wants data. */
struct WIRE_PACKED wire_header {
    uint16_t type;
    uint16_t message_bytes;
    uint16_t flags;
    uint16_t buffer_count;
    struct wire_buffer buffer;
};
static_assert(sizeof(struct wire_header) == 24, "fixed by the protocol");

/* The body of an answer when keys change with every IO. */
struct WIRE_PACKED wire_new_key {
    uint16_t type;
    uint16_t tag;
    uint32_t key;
};
static_assert(sizeof(struct wire_new_key) == 8, "fixed by the protocol");

static inline bool wire_is_compatible(uint16_t magic, uint16_t version)
{
    return le16toh(magic) == WIRE_MAGIC && le16toh(version) >> 8 == WIRE_VERSION >> 8;
}

static inline size_t wire_info_response_bytes(size_t buffer_count)
{
    return sizeof(struct wire_info_response) + buffer_count * sizeof(struct wire_buffer);
}

static inline size_t wire_header_bytes(enum rtrs_kind kind, bool has_buffer)
{
    if (kind == RTRS_WRITE)
        return offsetof(struct wire_header, flags);
    return has_buffer ? sizeof(struct wire_header) : offsetof(struct wire_header, buffer);
}

/* An immediate is a 4-bit type and a 28-bit payload. A request's payload is its tag, which is the
 * index of its chunk, and the header's offset there. An answer's payload is an errno and the
 * tag. */
enum immediate_type {
    IMMEDIATE_REQUEST = 0,
    IMMEDIATE_ANSWER = 1,
    IMMEDIATE_ANSWER_INVALIDATED = 2,
    IMMEDIATE_HEARTBEAT = 8,
    IMMEDIATE_HEARTBEAT_ACK = 9,
};

enum {
    IMMEDIATE_PAYLOAD_BITS = 28,
    IMMEDIATE_ANSWER_TAG_BITS = 19,
};

static inline uint32_t low_bits(uint32_t value, unsigned count)
{
    return value & ((UINT32_C(1) << count) - 1);
}

static inline uint32_t immediate_make(enum immediate_type type, uint32_t payload)
{
    return htobe32((uint32_t)type << IMMEDIATE_PAYLOAD_BITS | payload);
}

static inline enum immediate_type immediate_type(uint32_t immediate)
{
    return be32toh(immediate) >> IMMEDIATE_PAYLOAD_BITS;
}

static inline uint32_t immediate_payload(uint32_t immediate)
{
    return low_bits(be32toh(immediate), IMMEDIATE_PAYLOAD_BITS);
}

/* The bits of a request's payload that the tag leaves for the offset. */
static inline unsigned immediate_offset_bits(uint32_t queue_depth)
{
    return IMMEDIATE_PAYLOAD_BITS - (queue_depth > 1 ? 32 - __builtin_clz(queue_depth - 1) : 0);
}
