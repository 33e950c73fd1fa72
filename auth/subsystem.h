/* The names and secrets of an NVMe session. They all come from the node's key, so they are stored
 * nowhere and nobody can guess them. Hosts keep them, so their form is a stored format. */
#pragma once

#include "auth/credential.h"
#include "auth/dhchap.h"
#include "auth/nvme_tls.h"

/* NVME_SUBSYSTEM_PREFIX "KEY-SESSION-PROOF". The mapping code finds a session by the ID in it. */
void subsystem_name(char name[CREDENTIAL_NAME_SIZE], const struct credential_key *key,
                    const char *session_id);

/* -EACCES unless the name was made with this key. */
int subsystem_verify(const struct credential_key *key, const char *name, char session_id[ID_SIZE]);

/* Each tenant has its own NQN for a host, since discovery lists all the subsystems of one host
 * NQN. */
void subsystem_host_nqn(char nqn[NQN_SIZE], const struct credential_key *key, const char *tenant_id,
                        const char *host_id);

struct dhchap_secrets subsystem_secrets(const struct credential_key *key, const char *session_id,
                                        uint64_t generation);

/* The key with which a host is configured. */
void subsystem_tls_key(uint8_t tls_key[NVME_TLS_KEY_BYTES], const struct credential_key *key,
                       const char *session_id, uint64_t generation);
