/* Each pool has a watcher thread, so that no pool waits for another's disk. The watcher retries
 * until the pool opens, and then keeps checking that the disk works and that the volumes' data is
 * there. */
#pragma once

#include "blockd/control/node.h"

/* Returns once each pool serves its volumes, has failed, or has hung. */
int pool_watch_start(struct node *node, struct error *error);

/* Returns false if a thread is stuck in a pool, and so may still use the node. */
bool pool_watch_stop(struct node *node);
