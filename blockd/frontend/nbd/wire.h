/* NBD on the wire, as far as Berth speaks it. Fields are big-endian. */
#pragma once

#include <assert.h>
#include <endian.h>
#include <stdint.h>

#define NBD_PACKED __attribute__((packed))

#define NBD_GREETING_MAGIC UINT64_C(0x4e42444d41474943)
#define NBD_OPTION_MAGIC UINT64_C(0x49484156454f5054)
#define NBD_OPTION_REPLY_MAGIC UINT64_C(0x3e889045565a9)
#define NBD_ALLOCATION_CONTEXT "base:allocation"

enum {
    NBD_DEFAULT_PORT = 10809,
    NBD_REQUEST_MAGIC = 0x25609513,
    NBD_SIMPLE_REPLY_MAGIC = 0x67446698,
    NBD_CHUNK_MAGIC = 0x668e33ef,
    /* What clients may assume of a server without having asked. */
    NBD_MAX_PAYLOAD_BYTES = 32 * 1024 * 1024,
    NBD_PREFERRED_BLOCK_BYTES = 4096,
    NBD_ALLOCATION_CONTEXT_ID = 1,
};

enum {
    NBD_HANDSHAKE_FIXED_NEWSTYLE = 1 << 0,
    NBD_HANDSHAKE_NO_ZEROES = 1 << 1,
};

enum nbd_option {
    NBD_OPT_EXPORT_NAME = 1,
    NBD_OPT_ABORT = 2,
    NBD_OPT_LIST = 3,
    NBD_OPT_STARTTLS = 5,
    NBD_OPT_INFO = 6,
    NBD_OPT_GO = 7,
    NBD_OPT_STRUCTURED_REPLY = 8,
    NBD_OPT_LIST_META_CONTEXT = 9,
    NBD_OPT_SET_META_CONTEXT = 10,
};

enum {
    NBD_REP_ACK = 1,
    NBD_REP_INFO = 3,
    NBD_REP_META_CONTEXT = 4,
};

#define NBD_REP_ERROR(number) (UINT32_C(1) << 31 | (number))
#define NBD_REP_ERR_UNSUP NBD_REP_ERROR(1)
#define NBD_REP_ERR_POLICY NBD_REP_ERROR(2)
#define NBD_REP_ERR_INVALID NBD_REP_ERROR(3)
#define NBD_REP_ERR_TLS_REQD NBD_REP_ERROR(5)
#define NBD_REP_ERR_UNKNOWN NBD_REP_ERROR(6)

enum {
    NBD_INFO_EXPORT = 0,
    NBD_INFO_BLOCK_SIZE = 3,
};

enum {
    NBD_EXPORT_HAS_FLAGS = 1 << 0,
    NBD_EXPORT_READ_ONLY = 1 << 1,
    NBD_EXPORT_FLUSH = 1 << 2,
    NBD_EXPORT_FUA = 1 << 3,
    NBD_EXPORT_TRIM = 1 << 5,
    NBD_EXPORT_WRITE_ZEROES = 1 << 6,
    NBD_EXPORT_DF = 1 << 7,
    NBD_EXPORT_MULTI_CONN = 1 << 8,
    NBD_EXPORT_FAST_ZERO = 1 << 11,
};

enum nbd_command {
    NBD_CMD_READ = 0,
    NBD_CMD_WRITE = 1,
    NBD_CMD_DISC = 2,
    NBD_CMD_FLUSH = 3,
    NBD_CMD_TRIM = 4,
    NBD_CMD_WRITE_ZEROES = 6,
    NBD_CMD_BLOCK_STATUS = 7,
};

enum {
    NBD_CMD_FLAG_FUA = 1 << 0,
    NBD_CMD_FLAG_NO_HOLE = 1 << 1,
    NBD_CMD_FLAG_DF = 1 << 2,
    NBD_CMD_FLAG_REQ_ONE = 1 << 3,
    NBD_CMD_FLAG_FAST_ZERO = 1 << 4,
};

enum {
    NBD_CHUNK_FLAG_DONE = 1,
    NBD_CHUNK_DATA = 1,
    NBD_CHUNK_BLOCK_STATUS = 5,
    NBD_CHUNK_ERROR = 1 << 15 | 1,
    NBD_STATE_HOLE = 1 << 0,
    NBD_STATE_ZERO = 1 << 1,
};

enum nbd_error {
    NBD_EPERM = 1,
    NBD_EIO = 5,
    NBD_EINVAL = 22,
    NBD_ENOSPC = 28,
    NBD_EOVERFLOW = 75,
};

struct NBD_PACKED nbd_option_header {
    uint64_t magic;
    uint32_t option;
    uint32_t bytes;
};
static_assert(sizeof(struct nbd_option_header) == 16, "fixed by the protocol");

struct NBD_PACKED nbd_request_header {
    uint32_t magic;
    uint16_t flags;
    uint16_t command;
    uint64_t cookie;
    uint64_t offset;
    uint32_t bytes;
};
static_assert(sizeof(struct nbd_request_header) == 28, "fixed by the protocol");

/* Writes the low `width` bytes of a number, and returns the place after them. */
static inline uint8_t *nbd_put(uint8_t *place, uint64_t number, unsigned width)
{
    uint64_t swapped = htobe64(number);

    __builtin_memcpy(place, (uint8_t *)&swapped + sizeof(swapped) - width, width);
    return place + width;
}
