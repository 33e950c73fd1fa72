/* The secrets of an NBD attachment. They come from the node's key and the attachment's ID, so they
 * are stored nowhere and last as long as the attachment. Clients keep them, so their form is a
 * stored format. */
#pragma once

#include "auth/credential.h"

#define EXPORT_KEY_BYTES CREDENTIAL_SIGNATURE_BYTES

/* "nbd-KEY-ATTACHMENT-PROOF" */
void export_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                 const char *attachment_id);

/* -EACCES unless the name was made with this key. */
int export_verify(const struct credential_key *key, const char *name, char attachment_id[ID_SIZE]);

/* The pre-shared key for TLS. The name does not reveal it. */
void export_tls_key(uint8_t tls_key[EXPORT_KEY_BYTES], const struct credential_key *key,
                    const char *attachment_id);
