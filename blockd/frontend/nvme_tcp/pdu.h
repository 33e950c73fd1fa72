/* The protocol data units of NVMe over TCP, and the checks of those that a host sends. All fields
 * are little-endian. */
#pragma once

#include <stdbool.h>

#include "transport/nvme_wire.h"

enum pdu_type {
    PDU_CONNECT_REQUEST = 0x00, /* ICReq */
    PDU_CONNECT_RESPONSE = 0x01,
    PDU_HOST_TERMINATION = 0x02,
    PDU_CONTROLLER_TERMINATION = 0x03,
    PDU_COMMAND = 0x04,
    PDU_RESPONSE = 0x05,
    PDU_HOST_DATA = 0x06,
    PDU_CONTROLLER_DATA = 0x07,
    PDU_READY_TO_TRANSFER = 0x09,
};

/* The first two also stand for the digests that a connection has agreed on. */
enum pdu_flags {
    PDU_HEADER_DIGEST = 1 << 0,
    PDU_DATA_DIGEST = 1 << 1,
    PDU_LAST = 1 << 2,
    PDU_SUCCESS = 1 << 3,
};

enum {
    PDU_DIGEST_BYTES = 4,
    PDU_MAX_HOST_DATA_BYTES = 128 * 1024,
};

struct pdu_common {
    uint8_t type, flags, header_bytes, data_offset;
    uint32_t bytes;
};

/* Both the request and the response. */
struct pdu_connect {
    struct pdu_common common;
    uint16_t version;
    uint8_t alignment, digests;
    uint32_t max_host_data_bytes; /* in a request, the R2Ts that a command may have at once */
    uint8_t reserved[112];
};

struct pdu_command {
    struct pdu_common common;
    struct nvme_sqe sqe;
};

struct pdu_response {
    struct pdu_common common;
    struct nvme_cqe cqe;
};

/* Data in either direction, and R2T. */
struct pdu_transfer {
    struct pdu_common common;
    uint16_t command_id, tag;
    uint32_t offset, bytes, reserved;
};

struct __attribute__((packed)) pdu_termination {
    struct pdu_common common;
    uint16_t status;
    uint32_t field; /* the offset of the field that is wrong */
    uint8_t reserved[10];
};

union pdu_header {
    struct pdu_common common;
    struct pdu_connect connect;
    struct pdu_command command;
    struct pdu_transfer transfer;
};

static_assert(sizeof(struct pdu_connect) == 128 && sizeof(struct pdu_command) == 72 &&
                  sizeof(struct pdu_response) == 24 && sizeof(struct pdu_transfer) == 24 &&
                  sizeof(struct pdu_termination) == 24,
              "the wire's sizes");

enum pdu_fatal_status {
    PDU_NO_REPLY, /* not on the wire: the host has ended the connection itself */
    PDU_INVALID_FIELD,
    PDU_OUT_OF_SEQUENCE,
    PDU_WRONG_HEADER_DIGEST,
    PDU_OUT_OF_RANGE,
    PDU_OVER_LIMIT,
    PDU_UNSUPPORTED,
};

/* What is wrong with a PDU, such that the connection has to end. */
struct pdu_fault {
    const char *reason; /* NULL if nothing is */
    enum pdu_fatal_status status;
    uint32_t field;
};

#define PDU_FAULT_IN(type, field, status, reason)                                                  \
    ((struct pdu_fault){reason, status, offsetof(struct type, field)})

/* What a connection has agreed on. */
struct pdu_rules {
    bool is_connected; /* it has had its ICReq */
    uint8_t digests;
    uint32_t in_capsule_bytes;
};

/* The sizes of the parts of a PDU. */
struct pdu_layout {
    uint32_t header_bytes; /* with its digest */
    uint32_t data_bytes, data_digest_bytes;
};

struct pdu_fault pdu_read_common(const struct pdu_common *common, const struct pdu_rules *rules,
                                 struct pdu_layout *layout);

/* Takes the whole header of a PDU that has passed pdu_read_common(). */
struct pdu_fault pdu_check_header(const union pdu_header *header, const struct pdu_layout *layout);

/* CRC32C, as it goes on the wire. */
uint32_t pdu_digest(const void *bytes, size_t count);

/* Fills in the common part of a header that has its type, flags and `header_bytes`, and copies the
 * header to `place` with any digest. Returns the size of that. */
size_t pdu_put_header(uint8_t *place, struct pdu_common *header, uint8_t digests,
                      uint32_t data_bytes);
