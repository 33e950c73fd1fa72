/* The API's certificate, and the private authority that signs it. Hosts trust the authority, so
 * renewing the certificate needs no change on them. */
#pragma once

#include "cli/setup/files.h"

/* Makes what is missing of ca.key, ca.crt, tls.key and tls.crt. It renews a tls.crt of its own that
 * ends within 90 days or lacks one of the names, and leaves anyone else's alone. */
int ca_provide_certificates(struct setup *setup, const char *const *names);
