/* A thread for each pool, so that none waits for another's disk. It opens the pool, as often as
 * that takes, and then keeps looking whether the disk works and the volumes' data is there. */
#pragma once

#include "blockd/control/node.h"

/* Returns once each pool serves its volumes, has failed, or has hung. */
int pool_watch_start(struct node *node, struct error *error);

/* Returns false if a thread is stuck in a pool, and so may still use the node. */
bool pool_watch_stop(struct node *node);
