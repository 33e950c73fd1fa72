/* What NVMe's front end asks of the node: whose a queue is, and whether it may join. */
#pragma once

#include "blockd/control/node.h"

/* Sets up the node's target for that medium, and returns what its transport is configured with. */
struct nvme_config subsystem_config(struct node *node, enum nvme_medium medium);
