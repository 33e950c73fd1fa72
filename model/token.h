/* A token of the REST API. Only its hash is stored. */
#pragma once

#include "model/field.h"

enum role {
    ROLE_NONE, /* of a caller that has not been authenticated */
    ROLE_OPERATOR,
    ROLE_ADMIN,  /* of one tenant */
    ROLE_READER, /* of one tenant */
    ROLE_HOST,
    ROLE_MONITOR,
    ROLE_JOIN,
};

extern const char *const role_names[];

struct token {
    char id[ID_SIZE], hash[2 * 32 + 1]; /* SHA-256, in hex */
    enum role role;
    char tenant_id[ID_SIZE], host_id[ID_SIZE]; /* empty unless the role has one */
    char owner_id[ID_SIZE];                    /* whichever of the two it has */
    bool is_from_file;                         /* it is the operator's, in the server's file */
    int64_t created_at, expires_at;            /* 0 for never */
    uint64_t expires_run_us;                   /* the run time at which it expires in any case */

    /* Derived. */
    uint64_t requests_per_second; /* of its tenant; 0 for the server's option */
    bool is_suspended;
    bool may_be_revoked; /* by a newer copy of the catalog than this one */
};

extern const struct record_type token_type;
