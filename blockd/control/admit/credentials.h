/* Issues a session's credential, whatever its protocol. */
#pragma once

#include "blockd/control/node.h"
#include "common/problem.h"

struct credential_request {
    uint64_t replaces; /* the generation to replace; 0 keeps a usable or spent credential */
    bool force;
    bool fuses_reads;     /* for a name that no client has used yet */
    uint64_t connections; /* of each path, if the quotas are to be checked for a map */
};

/* What differs between the protocols of sessions. NVMe is one protocol here, on any transport. An
 * NBD session counts as RNBD's and never asks for a credential: each of its exports has a name. */
struct session_protocol {
    /* Optional. False for a session that lets its host in by address, and so has no secret that
     * could be replaced. */
    bool (*has_secrets)(const struct session *session);

    /* Sets `reply` to a new object. */
    int (*issue_credential_locked)(struct node *node, struct session *session,
                                   const struct credential_request *request, json_t **reply,
                                   struct problem *problem);
};

/* Sets `reply` to a new object. */
int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request, json_t **reply,
                             struct problem *problem);
