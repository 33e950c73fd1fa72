#include "auth/credential.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/hex.h"
#include "common/log.h"
#include "common/units.h"
#include "model/rnbd_session_name.h"

enum {
    PROOF_BYTES = 16,
};

void credential_sign(const struct credential_key *key, const char *text,
                     uint8_t signature[CREDENTIAL_SIGNATURE_BYTES])
{
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->secret, sizeof(key->secret), text, strlen(text),
                         signature)) {
        log_error("GnuTLS cannot compute an HMAC");
        abort();
    }
}

void credential_append_proof(const struct credential_key *key, char name[CREDENTIAL_NAME_SIZE])
{
    uint8_t signature[CREDENTIAL_SIGNATURE_BYTES];

    credential_sign(key, name, signature);
    hex_encode(name + strlen(name), signature, PROOF_BYTES);
}

bool credential_names_match(const char *name, const char *expected)
{
    return strlen(name) == strlen(expected) && gnutls_memcmp(name, expected, strlen(expected)) == 0;
}

/* "berth-KEY-SESSION-GENERATION-PROOF[-fused]", where the proof is an HMAC of all before it. Mapped
 * clients send their name again at every reconnect, so this form is a stored format. The mapping
 * code finds a host's sessions by the ID in it. */
void credential_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                     const struct credential_claim *claim)
{
    snprintf(name, CREDENTIAL_NAME_SIZE, "berth-%" PRIu32 "-%s-%" PRIu64 "-", key->id,
             claim->session_id, claim->generation);
    credential_append_proof(key, name);
    if (claim->fuses_reads)
        memcpy(name + strlen(name), SESSION_NAME_FUSED_SUFFIX, sizeof(SESSION_NAME_FUSED_SUFFIX));
}

int credential_verify(const struct credential_key *key, const char *name,
                      struct credential_claim *claim)
{
    char generation[21], expected[CREDENTIAL_NAME_SIZE];
    struct credential_claim parsed = {.fuses_reads = session_name_is_fused(name)};

    if (sscanf(name, "berth-%*[0-9]-%28[^-]-%20[0-9]", parsed.session_id, generation) != 2 ||
        parse_count(generation, 1, INT64_MAX, &parsed.generation) < 0)
        return -EACCES;
    credential_name(expected, key, &parsed);
    if (!credential_names_match(name, expected))
        return -EACCES;
    *claim = parsed;
    return 0;
}

/* A credential that seems to last longer than any can was issued while the clock was ahead. */
static bool has_expired(const struct credential_state *state, int64_t now)
{
    return now >= state->expires_at ||
           state->expires_at - now > 2 * (int64_t)CREDENTIAL_MAX_SECONDS;
}

bool credential_needs_renewal(const struct credential_state *state, int64_t now)
{
    return !state->generation || (!credential_is_spent(state) && has_expired(state, now));
}

void credential_issue(struct credential_state *state, int64_t expires_at)
{
    state->generation++;
    state->expires_at = expires_at;
}

int credential_redeem(struct credential_state *state, uint64_t generation,
                      const uint8_t client[CREDENTIAL_CLIENT_BYTES], int64_t now)
{
    if (generation == state->bound_generation)
        return gnutls_memcmp(client, state->bound_client, CREDENTIAL_CLIENT_BYTES) ? -EKEYREJECTED
                                                                                   : 0;
    if (generation != state->generation)
        return -EKEYREVOKED;
    if (has_expired(state, now))
        return -EKEYEXPIRED;
    state->bound_generation = generation;
    memcpy(state->bound_client, client, CREDENTIAL_CLIENT_BYTES);
    return 1;
}
