/* Opens the RDMA listeners, explains why one cannot be, and picks the paths that clients are given.
 */
#pragma once

#include "blockd/control/node.h"

int node_listen(struct node *node, struct error *error);
