/* Session credentials for RNBD. The kernel's client shows its session name to every local user. So
 * a name is good for one client only: the first to use it, provided that it does so before the name
 * expires. Callers pass in the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/id.h"

#define CREDENTIAL_NAME_SIZE 120
#define CREDENTIAL_MAX_SECONDS 86400
#define CREDENTIAL_CLIENT_BYTES 16
#define CREDENTIAL_SIGNATURE_BYTES 32

struct credential_key {
    uint32_t id;
    uint8_t secret[32];
};

/* Every secret that is derived from the key is made with these. Each kind of secret signs a text
 * with its own prefix. */
void credential_sign(const struct credential_key *key, const char *text,
                     uint8_t signature[CREDENTIAL_SIGNATURE_BYTES]);
void credential_append_proof(const struct credential_key *key, char name[CREDENTIAL_NAME_SIZE]);
bool credential_names_match(const char *name, const char *expected); /* in constant time */

/* What a name stands for. */
struct credential_claim {
    char session_id[ID_SIZE];
    uint64_t generation;
    bool fuses_reads;
};

/* All that is stored of a session's credentials. No name can be derived from it without the key. */
struct credential_state {
    uint64_t generation; /* the newest issued, or 0 */
    int64_t expires_at;
    uint64_t bound_generation; /* the newest used, or 0 */
    uint8_t bound_client[CREDENTIAL_CLIENT_BYTES];
    bool bound_fuses_reads;      /* what that client's name asks for */
    uint64_t tls_key_generation; /* the newest that NVMe's TLS has used, or 0 */
};

void credential_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                     const struct credential_claim *claim);

/* -EACCES unless the name was made with this key. */
int credential_verify(const struct credential_key *key, const char *name,
                      struct credential_claim *claim);

static inline bool credential_is_spent(const struct credential_state *state)
{
    return state->generation && state->generation == state->bound_generation;
}

/* Whether no credential has been issued yet, or the newest has expired unused. */
bool credential_needs_renewal(const struct credential_state *state, int64_t now);

/* Issues the next generation. That revokes an unused generation at once, whereas a used generation
 * stays valid until the new one is used. */
void credential_issue(struct credential_state *state, int64_t expires_at);

/* Returns 1 if this is the first use, which binds the credential and must be stored before the
 * client is let in, and 0 for the bound client. Otherwise -EKEYREJECTED (another client has used
 * it), -EKEYEXPIRED or -EKEYREVOKED. */
int credential_redeem(struct credential_state *state, uint64_t generation,
                      const uint8_t client[CREDENTIAL_CLIENT_BYTES], int64_t now);
