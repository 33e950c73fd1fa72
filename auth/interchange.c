#include "auth/interchange.h"

#include <endian.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <string.h>

static uint32_t crc32_of(const uint8_t *bytes, size_t count)
{
    uint32_t crc = UINT32_MAX;

    for (size_t bit = 0; bit < 8 * count; bit++)
        crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1) * 0xedb88320;
    return ~crc;
}

const char *interchange_format(char text[INTERCHANGE_TEXT_SIZE], const char *prefix,
                               const uint8_t key[INTERCHANGE_KEY_BYTES])
{
    const uint32_t crc = htole32(crc32_of(key, INTERCHANGE_KEY_BYTES));
    uint8_t bytes[INTERCHANGE_KEY_BYTES + sizeof(crc)];
    gnutls_datum_t encoded;

    memcpy(bytes, key, INTERCHANGE_KEY_BYTES);
    memcpy(bytes + INTERCHANGE_KEY_BYTES, &crc, sizeof(crc));
    if (gnutls_base64_encode2(&(gnutls_datum_t){bytes, sizeof(bytes)}, &encoded))
        return NULL;
    snprintf(text, INTERCHANGE_TEXT_SIZE, "%s%.*s:", prefix, (int)encoded.size, encoded.data);
    gnutls_free(encoded.data);
    return text;
}
