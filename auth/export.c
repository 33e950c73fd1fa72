#include "auth/export.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

void export_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                 const char *attachment_id)
{
    snprintf(name, CREDENTIAL_NAME_SIZE, "nbd-%" PRIu32 "-%s-", key->id, attachment_id);
    credential_append_proof(key, name);
}

int export_verify(const struct credential_key *key, const char *name, char attachment_id[ID_SIZE])
{
    char expected[CREDENTIAL_NAME_SIZE];

    if (sscanf(name, "nbd-%*[0-9]-%28[^-]", attachment_id) != 1)
        return -EACCES;
    export_name(expected, key, attachment_id);
    return credential_names_match(name, expected) ? 0 : -EACCES;
}

void export_tls_key(uint8_t tls_key[EXPORT_KEY_BYTES], const struct credential_key *key,
                    const char *attachment_id)
{
    char text[CREDENTIAL_NAME_SIZE];

    snprintf(text, sizeof(text), "psk-%s", attachment_id);
    credential_sign(key, text, tls_key);
}
