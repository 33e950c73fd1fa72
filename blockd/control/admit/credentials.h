/* Issues a session's credential, whatever its protocol. */
#pragma once

#include "blockd/control/node.h"
#include "common/http/problem.h"

struct credential_request {
    uint64_t replaces; /* 0 to leave a usable or spent one as it is */
    bool force;
    bool fuses_reads;     /* for a name that no client has used yet */
    uint64_t connections; /* of each path, if the quotas are to be checked for a map */
};

/* Sets `reply` to a new object. */
int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request, json_t **reply,
                             struct problem *problem);
