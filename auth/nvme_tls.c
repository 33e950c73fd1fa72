#include "auth/nvme_tls.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <string.h>

#define IDENTITY_PREFIX "NVMe1R01 "

enum {
    LABEL_SIZE = 64 + NQN_SIZE
};

/* TLS 1.3's HkdfLabel, or old libnvme's: with a little-endian length, and no counts of bytes. */
static size_t make_label(uint8_t label[LABEL_SIZE], enum nvme_tls_derivation derivation,
                         const char *purpose, const char *context)
{
    const char *const parts[] = {purpose, context};
    bool is_standard = derivation == NVME_TLS_STANDARD;
    uint8_t *end = label;

    *end++ = is_standard ? 0 : NVME_TLS_KEY_BYTES;
    *end++ = is_standard ? NVME_TLS_KEY_BYTES : 0;
    for (size_t i = 0; i < 2; i++) {
        if (is_standard)
            *end++ = strlen(parts[i]);
        end = mempcpy(end, parts[i], strlen(parts[i]));
    }
    return end - label;
}

static int expand(const uint8_t from[NVME_TLS_KEY_BYTES], enum nvme_tls_derivation derivation,
                  const char *purpose, const char *context, uint8_t key[NVME_TLS_KEY_BYTES])
{
    uint8_t salt[NVME_TLS_KEY_BYTES] = {0}, extracted[NVME_TLS_KEY_BYTES], label[LABEL_SIZE];
    const gnutls_datum_t info = {label, make_label(label, derivation, purpose, context)};
    int r = gnutls_hkdf_extract(GNUTLS_MAC_SHA256,
                                &(gnutls_datum_t){(uint8_t *)from, NVME_TLS_KEY_BYTES},
                                &(gnutls_datum_t){salt, sizeof(salt)}, extracted)
                ?: gnutls_hkdf_expand(GNUTLS_MAC_SHA256,
                                      &(gnutls_datum_t){extracted, sizeof(extracted)}, &info, key,
                                      NVME_TLS_KEY_BYTES);

    explicit_bzero(extracted, sizeof(extracted));
    return r < 0 ? -ENOMEM : 0;
}

static int make_digest(const uint8_t retained[NVME_TLS_KEY_BYTES],
                       struct nvme_tls_identity *identity)
{
    char text[NVME_TLS_IDENTITY_TEXT_SIZE];
    uint8_t digest[NVME_TLS_KEY_BYTES];
    gnutls_datum_t encoded;
    int length = snprintf(text, sizeof(text), "%s %s NVMe-over-Fabrics", identity->host_nqn,
                          identity->subsystem_nqn);

    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, retained, NVME_TLS_KEY_BYTES, text, length, digest) ||
        gnutls_base64_encode2(&(gnutls_datum_t){digest, sizeof(digest)}, &encoded))
        return -ENOMEM;
    snprintf(identity->digest, sizeof(identity->digest), "%.*s", (int)encoded.size, encoded.data);
    gnutls_free(encoded.data);
    return 0;
}

int nvme_tls_derive(const uint8_t configured[NVME_TLS_KEY_BYTES],
                    enum nvme_tls_derivation derivation, struct nvme_tls_identity *identity,
                    uint8_t key[NVME_TLS_KEY_BYTES])
{
    char context[sizeof("01 ") + NVME_TLS_DIGEST_TEXT_SIZE];
    uint8_t retained[NVME_TLS_KEY_BYTES];
    int r = expand(configured, derivation, "tls13 HostNQN", identity->host_nqn, retained)
                ?: make_digest(retained, identity);

    if (r == 0) {
        snprintf(context, sizeof(context), "01 %s", identity->digest);
        r = expand(retained, derivation, "tls13 nvme-tls-psk", context, key);
    }
    explicit_bzero(retained, sizeof(retained));
    return r;
}

/* Returns the text after the word and its `end`, or NULL. */
static const char *read_word(const char *text, char end, char *word, size_t size)
{
    size_t length = text ? strcspn(text, " ") : 0;

    if (!length || length >= size || text[length] != end)
        return NULL;
    memcpy(word, text, length);
    return text + length + 1;
}

bool nvme_tls_read_identity(const char *text, struct nvme_tls_identity *identity)
{
    memset(identity, 0, sizeof(*identity));
    if (strncmp(text, IDENTITY_PREFIX, strlen(IDENTITY_PREFIX)) != 0)
        return false;
    text = read_word(text + strlen(IDENTITY_PREFIX), ' ', identity->host_nqn, NQN_SIZE);
    text = read_word(text, ' ', identity->subsystem_nqn, NQN_SIZE);
    return read_word(text, '\0', identity->digest, sizeof(identity->digest));
}

const char *nvme_tls_format_identity(char text[NVME_TLS_IDENTITY_TEXT_SIZE],
                                     const struct nvme_tls_identity *identity)
{
    snprintf(text, NVME_TLS_IDENTITY_TEXT_SIZE, IDENTITY_PREFIX "%s %s %s", identity->host_nqn,
             identity->subsystem_nqn, identity->digest);
    return text;
}
