/* A client's connection to one node, which carries attachments of one tenant. */
#pragma once

#include "model/storage_node.h"

enum session_state {
    SESSION_STARTING,
    SESSION_ACTIVE,
    SESSION_ENDING,
};

extern const char *const session_state_names[];

struct session {
    char id[ID_SIZE], tenant_id[ID_SIZE], node_id[ID_SIZE];
    char host_id[ID_SIZE]; /* empty for an attachment without a host */
    enum protocol protocol;
    bool dedicated;
    enum session_state state;
    /* It has volumes of this shared pool only, or of no shared pool, so that it can fail over as a
     * whole. */
    char shared_pool[NODE_TEXT_SIZE];
    uint64_t last_device_id;
    uint64_t secret_generation; /* tells agents when to fetch an NVMe session's secrets again */
    char ended_by[ID_SIZE]; /* its last attachment, whose detach is complete once it is gone too */
    int64_t created_at;

    char host[NAME_SIZE]; /* derived */
};

extern const struct record_type session_type;
