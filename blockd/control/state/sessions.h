/* Creating and ending sessions. */
#pragma once

#include "blockd/control/state/change.h"

struct session_spec {
    const char *tenant_id;
    const char *nvme_host_id; /* NULL unless it is for NVMe */
    enum nvme_medium nvme_medium;
    struct nvme_access nvme_access;
};

int session_put(struct node *node, const struct change *change, const struct session_spec *spec);
int session_delete(struct node *node, const struct change *change);
int sessions_load(struct node *node);

int session_store_credential_locked(struct node *node, struct session *session,
                                    const struct credential_state *state,
                                    struct queue_geometry geometry);

/* Its transport calls this once an ended session has lost its last path. */
void node_session_ended(void *node, void *session);

/* Frees only its memory, for tdestroy(). */
void session_free(void *session);

/* Frees a session that has neither paths nor NBD connections any more. */
void session_free_if_gone_locked(struct node *node, struct session *session);
