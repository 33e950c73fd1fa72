/* How much more a pool takes. Thick volumes have their space to themselves. Thin volumes and
 * snapshots may add up to the rest, times the overcommit ratio. */
#pragma once

#include "api/core/op.h"

struct pool_space {
    uint64_t thin_bytes, thick_bytes;
};

struct pool_space pool_space(const struct node_pool *pool);

/* Exact figures would let a tenant watch the others at work. So a tenant gets only the four highest
 * bits of them, both in reports and in what is refused. */
uint64_t pool_space_for_tenant(uint64_t bytes);

/* Refuses unless the node is expected to answer, and has the pool. */
int pool_load(struct op *op, const char *node_id, const char *name, struct node_pool *pool);

int pool_require_present(struct op *op, const struct node_pool *pool);

/* Refuses to give the volume `added_bytes` more, which would bring it to its `size_bytes`. */
int pool_require_space(struct op *op, const struct node_pool *pool, const struct volume *volume,
                       uint64_t added_bytes);
