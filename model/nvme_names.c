#include "model/nvme_names.h"

#include <stdio.h>
#include <string.h>

#include "common/hex.h"
#include "common/id.h"

enum {
    KIND_LENGTH = 4, /* of an ID's "att_" */
    ID_BYTES = 12,
    HALF_BYTES = ID_BYTES / 2,
    HALF_DIGITS = 2 * HALF_BYTES,
    VERSION_BYTE = 6,
    VARIANT_BYTE = 8,
};

void uuid_stamp(uint8_t uuid[UUID_BYTES])
{
    uuid[VERSION_BYTE] = 0x80 | (uuid[VERSION_BYTE] & 0x0f);
    uuid[VARIANT_BYTE] = 0x80 | (uuid[VARIANT_BYTE] & 0x3f);
}

const char *uuid_format(char text[UUID_TEXT_SIZE], const uint8_t uuid[UUID_BYTES])
{
    char digits[2 * UUID_BYTES + 1];

    hex_encode(digits, uuid, UUID_BYTES);
    snprintf(text, UUID_TEXT_SIZE, "%.8s-%.4s-%.4s-%.4s-%.12s", digits, digits + 8, digits + 12,
             digits + 16, digits + 20);
    return text;
}

void namespace_uuid(uint8_t uuid[UUID_BYTES], const char *attachment_id, const char *session_id)
{
    uint8_t attachment[ID_BYTES] = {0}, session[ID_BYTES] = {0};

    hex_decode(attachment, ID_BYTES, attachment_id + strnlen(attachment_id, KIND_LENGTH));
    hex_decode(session, ID_BYTES, session_id + strnlen(session_id, KIND_LENGTH));
    memcpy(uuid, attachment, HALF_BYTES);
    memcpy(uuid + HALF_BYTES, session, UUID_BYTES - ID_BYTES);
    memcpy(uuid + UUID_BYTES - HALF_BYTES, attachment + HALF_BYTES, HALF_BYTES);
    uuid_stamp(uuid);
}

bool namespace_is_of_attachment(const char *uuid_text, const char *attachment_id)
{
    char id[ID_SIZE];

    if (strlen(uuid_text) != UUID_TEXT_SIZE - 1)
        return false;
    snprintf(id, sizeof(id), "att_%.8s%.4s%.12s", uuid_text, uuid_text + 9,
             uuid_text + UUID_TEXT_SIZE - 1 - HALF_DIGITS);
    return strcmp(id, attachment_id) == 0;
}

bool subsystem_read_session(const char *nqn, char session_id[ID_SIZE])
{
    return sscanf(nqn, NVME_SUBSYSTEM_PREFIX "%*[0-9]-%28[^-]", session_id) == 1;
}
