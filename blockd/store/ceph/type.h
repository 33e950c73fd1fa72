/* Pools of RBD images in Ceph, which several nodes may share. */
#pragma once

#include "blockd/store/pool.h"

/* Indices into a configuration's `options`. Both are NULL for Ceph's defaults. */
enum {
    CEPH_USER,
    CEPH_CONF,
};

extern const struct pool_type ceph_pool_type;

/* Succeeds even if Ceph does not answer, and then keeps connecting in the background. */
int ceph_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **pool, struct error *error);
