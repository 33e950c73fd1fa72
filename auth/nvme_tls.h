/* Pre-shared keys for NVMe over TLS 1.3, with SHA-256 and identities of version 1.
 *
 * A host is configured with a key. From that and the two NQNs it derives the key that TLS uses, and
 * the identity under which it offers that key. */
#pragma once

#include "model/nvme_names.h"

enum {
    NVME_TLS_KEY_BYTES = 32,
    NVME_TLS_DIGEST_TEXT_SIZE = 45,
    NVME_TLS_IDENTITY_TEXT_SIZE =
        sizeof("NVMe1R01") + 2 * (size_t)NQN_SIZE + NVME_TLS_DIGEST_TEXT_SIZE,
};

struct nvme_tls_identity {
    char host_nqn[NQN_SIZE], subsystem_nqn[NQN_SIZE];
    char digest[NVME_TLS_DIGEST_TEXT_SIZE];
};

enum nvme_tls_derivation {
    NVME_TLS_STANDARD,
    NVME_TLS_OLD_LIBNVME, /* before 1.16, libnvme built HKDF's label in its own way */
    NVME_TLS_DERIVATION_COUNT,
};

/* Takes the identity's two NQNs, and fills in its digest and the key. */
int nvme_tls_derive(const uint8_t configured[NVME_TLS_KEY_BYTES],
                    enum nvme_tls_derivation derivation, struct nvme_tls_identity *identity,
                    uint8_t key[NVME_TLS_KEY_BYTES]);

/* The text is "NVMe1R01 HOST SUBSYSTEM DIGEST". */
bool nvme_tls_read_identity(const char *text, struct nvme_tls_identity *identity);
const char *nvme_tls_format_identity(char text[NVME_TLS_IDENTITY_TEXT_SIZE],
                                     const struct nvme_tls_identity *identity);
