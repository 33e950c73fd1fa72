#include "model/token.h"

const char *const role_names[] = {"",     "operator", "admin", "reader",
                                  "host", "monitor",  "join",  NULL};

#define RECORD struct token

static const struct field fields[] = {
    {FIELD(id, TEXT, SHOWN)},
    {FIELD(hash, TEXT, 0)},
    {FIELD(role, CHOICE, SHOWN), .choices = role_names},
    {FIELD(tenant_id, TEXT, NULLABLE)},
    {FIELD(host_id, TEXT, NULLABLE)},
    {FIELD(owner_id, TEXT, 0)},
    {FIELD(is_from_file, FLAG, 0)},
    {FIELD(created_at, TIME, SHOWN)},
    {FIELD(expires_at, TIME, NULLABLE | SHOWN)},
    {FIELD(expires_run_us, COUNT, NULLABLE)},
    {FIELD(requests_per_second, COUNT, DERIVED)},
    {FIELD(is_suspended, FLAG, DERIVED)},
    {FIELD(may_be_revoked, FLAG, DERIVED)},
};

const struct record_type token_type = RECORD_TYPE(fields);
