#include "model/session.h"

const char *const session_state_names[] = {"starting", "active", "ending", NULL};

static const unsigned next_states[] = {
    [SESSION_STARTING] = STATE(SESSION_ACTIVE) | STATE(SESSION_ENDING),
    [SESSION_ACTIVE] = STATE(SESSION_ENDING),
    [SESSION_ENDING] = 0,
};

#define RECORD struct session

static const struct field fields[] = {
    {FIELD(id, TEXT, SHOWN | IMPLIED)},
    {FIELD(tenant_id, TEXT, SHOWN | SENT), .sent_as = "tenant"},
    {FIELD(host_id, TEXT, NULLABLE)},
    {FIELD(host, TEXT, DERIVED | NULLABLE | SHOWN | HIDDEN_IF_NULL | SENT),
     .sent_as = "about.host"},
    {FIELD(protocol, CHOICE, SHOWN), .choices = protocol_names},
    {FIELD(node_id, TEXT, SHOWN | IMPLIED)},
    {FIELD(dedicated, FLAG, SHOWN)},
    {FIELD(state, CHOICE, SHOWN | IMPLIED), .choices = session_state_names,
     .next_states = next_states},
    {FIELD(created_at, TIME, SHOWN)},
    {FIELD(shared_pool, TEXT, 0)},
    {FIELD(last_device_id, COUNT, TRANSIENT)},
    {FIELD(secret_generation, COUNT, TRANSIENT)},
    {FIELD(ended_by, TEXT, NULLABLE | TRANSIENT)},
};

const struct record_type session_type = RECORD_TYPE(fields);
