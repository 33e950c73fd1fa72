/* The one certificate that this process serves HTTPS with. Any thread may call these. */
#pragma once

#include <gnutls/abstract.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* Reads a chain and its key, both PEM. After a failure, those from before stay in use. */
int certificate_load(const char *chain_path, const char *key_path, struct error *error);

/* The same for one text that holds both. */
int certificate_use(const char *pem);

/* Sets the one key, by its pin (see pinned_key.h), that the next two accept. */
void certificate_trust_client(const char *pin);

/* Before the handshake, which then fails for any other client. */
void certificate_demand_of_client(gnutls_session_t session);
bool certificate_client_is_trusted(gnutls_session_t session);

/* In Unix seconds, or 0 if none is loaded. */
int64_t certificate_expiry(void);

/* Gives each handshake a copy of its own, so that a reload disturbs none. */
gnutls_certificate_retrieve_function3 certificate_retrieve;
