#include <isa-l/crc.h>
#include <string.h>

#include "blockd/store/disk/engine/format.h"

static uint32_t checksum_of(const struct stored_header *header)
{
    size_t skipped = offsetof(struct stored_header, length);

    return ~crc32_iscsi((unsigned char *)header + skipped, le32toh(header->length) - skipped,
                        UINT32_MAX);
}

void header_seal(struct stored_header *header, const char *magic, const uint8_t uuid[UUID_BYTES],
                 uint32_t length, uint64_t place, uint64_t generation)
{
    memcpy(header->magic, magic, sizeof(header->magic));
    memcpy(header->uuid, uuid, UUID_BYTES);
    header->length = htole32(length);
    header->place = htole64(place);
    header->generation = htole64(generation);
    header->checksum = htole32(checksum_of(header));
}

bool header_is_sound(const struct stored_header *header, const char *magic, const uint8_t *uuid,
                     uint32_t capacity)
{
    uint32_t length = le32toh(header->length);

    return memcmp(header->magic, magic, sizeof(header->magic)) == 0 &&
           (!uuid || memcmp(header->uuid, uuid, UUID_BYTES) == 0) && length >= sizeof(*header) &&
           length <= capacity && le32toh(header->checksum) == checksum_of(header);
}
