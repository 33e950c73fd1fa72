/* The one certificate that this process serves HTTPS with. Any thread may call these. */
#pragma once

#include <gnutls/abstract.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* Reads a chain and its key, both in PEM. After a failure, the previous chain and key stay in
 * use. */
int certificate_load(const char *chain_path, const char *key_path, struct error *error);

/* The same for one text that holds both. */
int certificate_use(const char *pem);

/* Sets the pin (see pinned_key.h) of the only client key that the next two functions accept. */
void certificate_trust_client(const char *pin);

/* Call this before the handshake, which then fails for any client but the trusted one. */
void certificate_demand_of_client(gnutls_session_t session);
bool certificate_client_is_trusted(gnutls_session_t session);

/* When the certificate expires, in Unix seconds, or 0 if none is loaded. */
int64_t certificate_expiry(void);

/* For GnuTLS. Each handshake gets its own copy of the certificate, so that a reload disturbs
 * none. */
gnutls_certificate_retrieve_function3 certificate_retrieve;
