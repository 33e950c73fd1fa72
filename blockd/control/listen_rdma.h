/* What the protocols over RDMA share: opening listeners, explaining why one cannot be opened, and
 * picking the paths that clients are given. */
#pragma once

#include "blockd/control/node.h"

/* Unless it `binds`, the listener waits for a device to have its address. */
typedef int rdma_listener_add(struct node *node, const struct listener_config *listener,
                              bool binds);

/* Opens the fabric's listeners in the node's options, and fills in its advertised paths. */
int rdma_open_listeners(struct node *node, enum fabric fabric, rdma_listener_add *add,
                        struct error *error);
