/* Brings an outdated catalog up to date from its nodes, one by one. Each node has the last word on
 * its volumes, snapshots, sessions and attachments. An adoption deletes no data and lifts no fence,
 * and it can be repeated after a failure at any point. */
#pragma once

#include "api/core/op.h"

struct adoption_options {
    bool keeps_tokens;
    bool drops_missing; /* volumes whose data a restored node lacks */
};

struct adoption_report {
    bool has_adopted;
    uint64_t added, removed, resent, revoked_tokens, pending_nodes;
};

int adopt_nodes(struct op *op, struct adoption_options options, struct adoption_report *report);
