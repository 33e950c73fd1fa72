/* RNBD's messages, little-endian. Clients leave garbage in padding and after a string's NUL. */
#pragma once

#include <assert.h>
#include <endian.h>
#include <stdint.h>

#define RNBD_PACKED __attribute__((packed))

enum {
    RNBD_VERSION = 2,
    RNBD_SECTOR_SHIFT = 9,
};

enum rnbd_type {
    RNBD_SESSION_INFO,
    RNBD_SESSION_INFO_RESPONSE,
    RNBD_OPEN,
    RNBD_OPEN_RESPONSE,
    RNBD_IO,
    RNBD_CLOSE,
};

enum rnbd_access {
    RNBD_ACCESS_READ_ONLY,
    RNBD_ACCESS_READ_WRITE,
    RNBD_ACCESS_MIGRATION,
};

enum rnbd_op {
    RNBD_OP_READ,
    RNBD_OP_WRITE,
    RNBD_OP_FLUSH,
    RNBD_OP_DISCARD,
    RNBD_OP_SECURE_ERASE,
    RNBD_OP_WRITE_ZEROES,
};

enum {
    RNBD_OP_MASK = 0xff,
    RNBD_FLAG_FUA = 0x200,
    RNBD_FLAG_PREFLUSH = 0x400,
    RNBD_FLAG_NO_UNMAP = 0x800,
};

enum {
    RNBD_CACHE_FUA = 0x1,
    RNBD_CACHE_WRITE_BACK = 0x2,
};

struct RNBD_PACKED rnbd_header {
    uint16_t type;
    uint16_t padding;
};

/* Both the request and the response have this form. */
struct RNBD_PACKED rnbd_session_info {
    struct rnbd_header header;
    uint8_t version;
    uint8_t reserved[31];
};
static_assert(sizeof(struct rnbd_session_info) == 36, "fixed by the protocol");

struct RNBD_PACKED rnbd_open {
    struct rnbd_header header;
    uint8_t access;
    uint8_t reserved;
    char path[255];
    uint8_t padding[3];
};
static_assert(sizeof(struct rnbd_open) == 264, "fixed by the protocol");

struct RNBD_PACKED rnbd_open_response {
    struct rnbd_header header;
    uint32_t device_id;
    uint64_t sectors;
    uint32_t max_sectors; /* clients go by the transport's limit instead */
    uint32_t max_write_zeroes_sectors;
    uint32_t max_discard_sectors;
    uint32_t discard_granularity;
    uint32_t discard_alignment;
    uint16_t physical_block_bytes;
    uint16_t logical_block_bytes;
    uint16_t max_segments;
    uint16_t secure_discard;
    uint8_t rotational;
    uint8_t cache_policy;
    uint8_t reserved[10];
};
static_assert(sizeof(struct rnbd_open_response) == 56, "fixed by the protocol");

/* Clients pad it to 28 or 32 bytes, by their architecture. */
struct RNBD_PACKED rnbd_io {
    struct rnbd_header header;
    uint32_t device_id;
    uint64_t sector;
    uint32_t op; /* with the flags */
    uint32_t bytes;
    uint16_t priority;
};
static_assert(sizeof(struct rnbd_io) == 26, "fixed by the protocol");

struct RNBD_PACKED rnbd_close {
    struct rnbd_header header;
    uint32_t device_id;
};
static_assert(sizeof(struct rnbd_close) == 8, "fixed by the protocol");
