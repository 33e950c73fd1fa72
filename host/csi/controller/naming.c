#include "host/csi/controller/naming.h"

#include <gnutls/crypto.h>
#include <stdio.h>

#include "common/hex.h"

/* Existing volumes are found by the name that this file computes, so the rule must never change. */
#define PREFIX "csi--"
enum {
    READABLE_BYTES = 64,
    HASH_BYTES = 16,
};

int naming_translate(struct call *call, const char *text, char name[NAME_MAX_BYTES + 1])
{
    char readable[READABLE_BYTES + 1], digits[2 * HASH_BYTES + 1];
    uint8_t hash[32];

    if (!*text || strlen(text) > NAME_MAX_BYTES)
        return call_refuse(call, GRPC_INVALID_ARGUMENT, "name is required, with up to %d bytes",
                           NAME_MAX_BYTES);
    if (name_is_valid(text) && strncmp(text, PREFIX, strlen(PREFIX)) != 0) {
        snprintf(name, NAME_MAX_BYTES + 1, "%s", text);
        return 0;
    }
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), hash) < 0)
        return call_refuse(call, GRPC_INTERNAL, "GnuTLS cannot compute SHA-256");
    hex_encode(digits, hash, HASH_BYTES);
    snprintf(readable, sizeof(readable), "%s", text);
    for (char *c = readable; *(c += strspn(c, NAME_CHARACTERS));)
        *c = '_';
    snprintf(name, NAME_MAX_BYTES + 1, PREFIX "%s-%s", readable, digits);
    return 0;
}
