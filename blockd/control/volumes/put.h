/* Creates, grows, clones and rolls back volumes. A snapshot is a volume that cannot be attached.
 *
 * The data is created before the record. After a crash between the two, the change is still
 * unconfirmed, and the catalog either repeats it or sends a tombstone.
 *
 * A rollback cannot be undone in that way, so its record is the commit point: the node prepares the
 * copy, stores the record, and then commits the copy in the pool. */
#pragma once

#include "blockd/control/state/change.h"

struct volume_spec {
    struct qos_spec qos;
    const char *pool;
    const char *tenant_id; /* or NULL */
    uint64_t size_bytes;
    bool thick;
    const char *source_id; /* copied if the volume is new or `revision` has risen; or NULL */
    uint64_t revision;
    bool has_data;             /* the data should exist, so it must not be created empty */
    uint64_t confirmed_bytes;  /* the size of that data; below `size_bytes` while it is to grow */
    bool has_failed;           /* as this node once reported; used only if it has no record */
    bool is_lost;              /* the operator has given it up */
    uint64_t block_bytes;      /* 0 for the block size of the source or of the pool */
    uint64_t term;             /* rises each time that the volume changes its node or pool */
    const char *move_id;       /* a move whose copy becomes the volume, or NULL */
    const char *previous_pool; /* where that move leaves old data on this node, or NULL */
};

/* While a copy is running, returns -EINPROGRESS and sets `percent`. */
int volume_put(struct node *node, const struct change *change, const struct volume_spec *spec,
               unsigned *percent);
