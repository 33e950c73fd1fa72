#include "auth/token.h"

#include <assert.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <stdint.h>
#include <string.h>

#include "common/hex.h"
#include "common/id.h"

/* The prefix lets secret scanners, and people, recognise a token. */
#define PREFIX "berth_"

enum {
    PREFIX_LENGTH = sizeof(PREFIX) - 1,
    SECRET_BYTES = 32,
    DIGEST_BYTES = 32,
};
static_assert(TOKEN_SIZE == PREFIX_LENGTH + 2 * SECRET_BYTES + 1, "a token fills its buffer");
static_assert(TOKEN_HASH_SIZE == 2 * DIGEST_BYTES + 1, "a hash fills its buffer");

void token_generate(char token[TOKEN_SIZE])
{
    uint8_t secret[SECRET_BYTES];

    random_bytes(secret, sizeof(secret));
    memcpy(token, PREFIX, sizeof(PREFIX));
    hex_encode(token + PREFIX_LENGTH, secret, sizeof(secret));
}

int token_hash(char hash[TOKEN_HASH_SIZE], const char *token)
{
    uint8_t secret[SECRET_BYTES], digest[DIGEST_BYTES];

    if (strncmp(token, PREFIX, PREFIX_LENGTH) != 0 ||
        hex_decode(secret, sizeof(secret), token + PREFIX_LENGTH) < 0)
        return -EINVAL;
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, strlen(token), digest) < 0)
        return -EIO;
    hex_encode(hash, digest, sizeof(digest));
    return 0;
}
