/* Sets what pools can do, measures them, and gives them up. */
#pragma once

#include "api/core/op.h"

/* It returns inside a transaction. */
int pool_change(struct op *op, const struct node_pool *pool, const struct qos_capacity *capacity,
                uint64_t overcommit_percent);

/* Gives a new object with the capacity that the node has measured. */
int pool_measure(struct op *op, const struct node_pool *pool, bool force, json_t **capacity);

struct pool_losses {
    uint64_t volumes, snapshots;
};

/* Gives up a pool that is missing or has failed, with all that it holds. The node's ID is empty if
 * no node lists such a pool. */
int pool_give_up(struct op *op, const char *node_id, const char *name, bool force,
                 struct pool_losses *losses);
