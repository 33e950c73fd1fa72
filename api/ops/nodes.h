/* Finds, changes and retires storage nodes. */
#pragma once

#include "api/core/op.h"

/* By its name or its ID. With NULL, it has to be the only node. */
int node_find(struct op *op, const char *name, char id[ID_SIZE]);

int node_require_free_name(struct op *op, const struct storage_node *node);

/* Takes a node, and a copy of it with the changes. `restarts_drain` says that the request asks for
 * a drain, even if one is under way. */
int node_change(struct op *op, const struct storage_node *old, const struct storage_node *new,
                bool restarts_drain);

/* With `force`, what a node that does not answer still has is given up for lost. */
int node_retire(struct op *op, const char *id, bool force);
