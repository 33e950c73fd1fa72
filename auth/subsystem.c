#include "auth/subsystem.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

void subsystem_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                    const char *session_id)
{
    snprintf(name, CREDENTIAL_NAME_SIZE, NVME_SUBSYSTEM_PREFIX "%" PRIu32 "-%s-", key->id,
             session_id);
    credential_append_proof(key, name);
}

int subsystem_verify(const struct credential_key *key, const char *name, char session_id[ID_SIZE])
{
    char expected[CREDENTIAL_NAME_SIZE];

    if (!subsystem_read_session(name, session_id))
        return -EACCES;
    subsystem_name(expected, key, session_id);
    return credential_names_match(name, expected) ? 0 : -EACCES;
}

void subsystem_host_nqn(char nqn[NQN_SIZE], const struct credential_key *key, const char *tenant_id,
                        const char *host_id)
{
    uint8_t signature[CREDENTIAL_SIGNATURE_BYTES];
    char text[CREDENTIAL_NAME_SIZE], uuid[UUID_TEXT_SIZE];

    snprintf(text, sizeof(text), "host-nqn-%s-%s", tenant_id, host_id);
    credential_sign(key, text, signature);
    uuid_stamp(signature);
    snprintf(nqn, NQN_SIZE, NVME_UUID_NQN_PREFIX "%s", uuid_format(uuid, signature));
}

static void derive(uint8_t secret[DHCHAP_SECRET_BYTES], const struct credential_key *key,
                   const char *purpose, const char *session_id, uint64_t generation)
{
    char text[CREDENTIAL_NAME_SIZE];

    snprintf(text, sizeof(text), "%s-%s-%" PRIu64, purpose, session_id, generation);
    credential_sign(key, text, secret);
}

struct dhchap_secrets subsystem_secrets(const struct credential_key *key, const char *session_id,
                                        uint64_t generation)
{
    struct dhchap_secrets secrets = {.generation = generation};

    derive(secrets.host, key, "dhchap-host", session_id, generation);
    derive(secrets.controller, key, "dhchap-controller", session_id, generation);
    return secrets;
}

void subsystem_tls_key(uint8_t tls_key[NVME_TLS_KEY_BYTES], const struct credential_key *key,
                       const char *session_id, uint64_t generation)
{
    derive(tls_key, key, "nvme-tls", session_id, generation);
}
