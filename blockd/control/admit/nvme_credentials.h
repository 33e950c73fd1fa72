/* The names, secrets and TLS keys of NVMe sessions. */
#pragma once

#include "auth/nvme_tls.h"
#include "blockd/control/admit/credentials.h"

extern const struct session_protocol nvme_session_protocol;

/* These three are as in struct nvme_target_ops. */
struct session *subsystem_find(struct node *node, enum nvme_medium medium, const char *name,
                               struct queue_geometry *geometry);
void subsystem_get_secrets(void *node, struct session *session, struct dhchap_parties *parties);
int subsystem_use_secret(void *node, struct session *session, uint64_t generation,
                         uint64_t key_generation);

/* As in struct nvme_tcp_ops. */
int subsystem_find_tls_key(void *node, const struct nvme_tls_identity *offered,
                           uint8_t key[NVME_TLS_KEY_BYTES], uint64_t *generation);
