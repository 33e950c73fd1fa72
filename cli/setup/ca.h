/* The API's certificate, and the private CA that signs it. Hosts trust the CA, so renewing the
 * certificate needs no change on them. */
#pragma once

#include "cli/setup/files.h"

/* Makes whichever of ca.key, ca.crt, tls.key and tls.crt are missing. It renews a tls.crt from its
 * own CA that expires within 90 days or lacks one of the names. It leaves a certificate from
 * another CA alone. */
int ca_provide_certificates(struct setup *setup, const char *const *names);
