#include "blockd/frontend/nvme_tcp/pdu.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <string.h>

#define COMMON_FAULT(field, status, reason) PDU_FAULT_IN(pdu_common, field, status, reason)

static const struct pdu_fault no_fault;

uint32_t pdu_digest(const void *bytes, size_t count)
{
    return htole32(~crc32_iscsi((unsigned char *)bytes, count, UINT32_MAX));
}

static uint32_t digest_bytes(uint8_t digests, enum pdu_flags which)
{
    return digests & which ? PDU_DIGEST_BYTES : 0;
}

static struct pdu_fault read_connect(const struct pdu_common *common, struct pdu_layout *layout)
{
    static const char reason[] = "it does not speak NVMe over TCP";

    *layout = (struct pdu_layout){.header_bytes = sizeof(struct pdu_connect)};
    if (common->type != PDU_CONNECT_REQUEST)
        return COMMON_FAULT(type, PDU_OUT_OF_SEQUENCE, reason);
    if (common->header_bytes != layout->header_bytes)
        return COMMON_FAULT(header_bytes, PDU_INVALID_FIELD, reason);
    if (le32toh(common->bytes) != layout->header_bytes)
        return COMMON_FAULT(bytes, PDU_INVALID_FIELD, reason);
    return no_fault;
}

/* The controller asks for no alignment, so data follows its header at once. */
static struct pdu_fault read_sizes(const struct pdu_common *common, uint8_t digests,
                                   uint32_t max_data_bytes, struct pdu_layout *layout)
{
    uint32_t header_bytes = common->header_bytes + digest_bytes(digests, PDU_HEADER_DIGEST);
    uint32_t bytes = le32toh(common->bytes);
    bool has_data = bytes > header_bytes;
    uint8_t due = has_data ? digests : digests & PDU_HEADER_DIGEST;
    uint32_t trailer_bytes = digest_bytes(due, PDU_DATA_DIGEST);

    if ((common->flags & PDU_HEADER_DIGEST) != (due & PDU_HEADER_DIGEST) ||
        (has_data && (common->flags & PDU_DATA_DIGEST) != (due & PDU_DATA_DIGEST)))
        return COMMON_FAULT(flags, PDU_INVALID_FIELD, "a PDU has other digests than were agreed");
    if (bytes < header_bytes + trailer_bytes + has_data)
        return COMMON_FAULT(bytes, PDU_INVALID_FIELD, "a PDU is too short");
    if (has_data && common->data_offset != header_bytes)
        return COMMON_FAULT(data_offset, PDU_INVALID_FIELD, "a PDU's data is in the wrong place");
    *layout =
        (struct pdu_layout){header_bytes, bytes - header_bytes - trailer_bytes, trailer_bytes};
    if (layout->data_bytes > max_data_bytes)
        return COMMON_FAULT(bytes, PDU_OVER_LIMIT, "a PDU has too much data");
    return no_fault;
}

struct pdu_fault pdu_read_common(const struct pdu_common *common, const struct pdu_rules *rules,
                                 struct pdu_layout *layout)
{
    bool is_command = common->type == PDU_COMMAND;

    if (!rules->is_connected)
        return read_connect(common, layout);
    if (common->type == PDU_HOST_TERMINATION)
        return COMMON_FAULT(type, PDU_NO_REPLY, "the host has reported a fatal error");
    if (common->type == PDU_CONNECT_REQUEST)
        return COMMON_FAULT(type, PDU_OUT_OF_SEQUENCE, "it began the connection a second time");
    if (!is_command && common->type != PDU_HOST_DATA)
        return COMMON_FAULT(type, PDU_INVALID_FIELD, "it sent a PDU of a type that hosts lack");
    if (common->header_bytes !=
        (is_command ? sizeof(struct pdu_command) : sizeof(struct pdu_transfer)))
        return COMMON_FAULT(header_bytes, PDU_INVALID_FIELD, "a PDU's header has the wrong size");
    return read_sizes(common, rules->digests,
                      is_command ? rules->in_capsule_bytes : PDU_MAX_HOST_DATA_BYTES, layout);
}

static struct pdu_fault check_connect(const struct pdu_connect *request)
{
    if (request->version)
        return PDU_FAULT_IN(pdu_connect, version, PDU_UNSUPPORTED,
                            "it asks for a newer format of PDUs");
    if (request->alignment)
        return PDU_FAULT_IN(pdu_connect, alignment, PDU_UNSUPPORTED,
                            "it asks for padding before data");
    return no_fault;
}

struct pdu_fault pdu_check_header(const union pdu_header *header, const struct pdu_layout *layout)
{
    size_t bytes = header->common.header_bytes;
    uint32_t digest;

    if (header->common.type == PDU_CONNECT_REQUEST)
        return check_connect(&header->connect);
    if (layout->header_bytes > bytes) {
        memcpy(&digest, (const char *)header + bytes, sizeof(digest));
        if (digest != pdu_digest(header, bytes))
            return (struct pdu_fault){"a header's digest is wrong", PDU_WRONG_HEADER_DIGEST,
                                      le32toh(digest)};
    }
    if (header->common.type == PDU_HOST_DATA &&
        (!layout->data_bytes || le32toh(header->transfer.bytes) != layout->data_bytes))
        return PDU_FAULT_IN(pdu_transfer, bytes, PDU_INVALID_FIELD,
                            "a PDU misstates the size of its data");
    return no_fault;
}

size_t pdu_put_header(uint8_t *place, struct pdu_common *header, uint8_t digests,
                      uint32_t data_bytes)
{
    uint8_t due = data_bytes ? digests : digests & PDU_HEADER_DIGEST;
    size_t bytes = header->header_bytes + digest_bytes(due, PDU_HEADER_DIGEST);

    header->flags |= due;
    header->data_offset = data_bytes ? bytes : 0;
    header->bytes = htole32(bytes + data_bytes + digest_bytes(due, PDU_DATA_DIGEST));
    memcpy(place, header, header->header_bytes);
    if (due & PDU_HEADER_DIGEST) {
        const uint32_t digest = pdu_digest(place, header->header_bytes);
        memcpy(place + header->header_bytes, &digest, sizeof(digest));
    }
    return bytes;
}
