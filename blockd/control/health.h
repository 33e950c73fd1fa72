/* Detects RDMA paths that are down and volumes that have stalled. */
#pragma once

#include "blockd/control/node.h"

enum {
    HEALTH_CHECK_MS = 2000
};

/* Checks the RDMA paths and the open volumes. Call it every HEALTH_CHECK_MS. */
void health_check(struct node *node);
