/* The one certificate that this process serves HTTPS with. Any thread may call these. */
#pragma once

#include <gnutls/abstract.h>
#include <stdint.h>

#include "common/error.h"

/* Reads a chain and its key, both PEM. After a failure, those from before stay in use. */
int certificate_load(const char *chain_path, const char *key_path, struct error *error);

/* In Unix seconds, or 0 if none is loaded. */
int64_t certificate_expiry(void);

/* Gives each handshake a copy of its own, so that a reload disturbs none. */
gnutls_certificate_retrieve_function3 certificate_retrieve;
