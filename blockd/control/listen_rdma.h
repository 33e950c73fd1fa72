/* What the protocols over RDMA share: opening listeners, explaining why one cannot be opened, and
 * picking the paths that clients are given. */
#pragma once

#include "blockd/control/node.h"
#include "blockd/control/rdma_ports.h"

/* Unless it `binds`, the listener waits for a device to have its address. */
typedef int rdma_listener_add(struct node *node, const struct listener_config *listener,
                              bool binds);

/* Opens the fabric's listeners in the node's options, and fills in its advertised paths. */
int rdma_open_listeners(struct node *node, enum fabric fabric, rdma_listener_add *add,
                        struct error *error);

/* Tries the port's device, and logs what it cannot do. */
enum port_fitness rdma_check_port(enum fabric fabric, const struct listener_config *port);
