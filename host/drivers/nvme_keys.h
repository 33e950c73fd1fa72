/* The sessions' TLS keys, in the kernel's keyring for NVMe.
 *
 * A controller is never given a key's serial number, since it would keep that key for life. Without
 * one, the kernel looks the key up at each connect and reconnect, by the start of its identity: the
 * two NQNs. So a session has one key in the keyring, and replacing that key rotates it. */
#pragma once

#include <keyutils.h>

#include "common/error.h"
#include "common/id.h"

/* Whether the keyring exists, and the kernel finds keys in it as described above. */
bool nvme_keys_are_supported(void);

/* Whether the identity is well-formed and the session's. */
bool nvme_key_is_of_session(const char *identity, const char *session_id);

struct nvme_key_change {
    key_serial_t current;
    key_serial_t replaced; /* or 0 */
};

/* Makes this the session's only key. `psk` is in hex. A key that it replaces can no longer be
 * found, but lives on until nvme_key_change_done(), which the same thread has to call. */
int nvme_key_install(const char *session_id, const char *identity, const char *psk,
                     struct nvme_key_change *change, struct error *error);
void nvme_key_change_done(struct nvme_key_change *change);

int nvme_keys_remove(const char *session_id, struct error *error);
