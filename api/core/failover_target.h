/* Chooses the node that takes over a group of volumes. The best node has a listener for every
 * attachment, has room for the reservations, is in the same zone, listens for all else that the old
 * node does, and has the most headroom, in that order. */
#pragma once

#include "api/catalog/views/failover_groups.h"
#include "api/core/op.h"

/* How good the new node has to be. */
enum target_standard {
    TARGET_FLAWLESS, /* the volumes work where they are, so they must not be worse off */
    /* The target serves some of the attachments, and the old node serves none. If even one still
     * worked, a failover would break it for a client that has no agent. */
    TARGET_ONLY_HELPS,
    TARGET_ANY, /* the volumes are offline */
};

struct failover_target {
    char node_id[ID_SIZE];
    struct error flaw; /* why it is not flawless, or an empty text */
};

/* Returns 1 if the best node meets the standard, and 0 if it does not or there is none. */
int failover_target_choose(struct op *op, const struct failover_group *group,
                           enum target_standard standard, struct failover_target *target);
