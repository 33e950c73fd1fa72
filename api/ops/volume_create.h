/* Creates volumes, clones and snapshots. */
#pragma once

#include "api/catalog/pools.h"
#include "api/core/op.h"

struct volume_order {
    /* From volume_new(). A size or a block size of 0 stands for the source's or the pool's. */
    struct volume volume;
    struct placement_constraints placement;
    enum object_kind source_kind;
    const char *source; /* a name or an ID, or NULL */
};

/* Returns 1 if it has made the volume, and 0 if an earlier order for the same thing has. Either way
 * it gives the ID, and returns inside a transaction. */
int volume_create(struct op *op, struct volume_order *order, char id[ID_SIZE]);
