/* Creating, growing and filling volumes. A snapshot is one that nothing can attach.
 *
 * The file comes before its record. If a crash falls between the two, the change is still
 * unconfirmed, and the catalog either repeats it or sends a tombstone. A rollback cannot be taken
 * back like that, so its record decides it, between preparing the contents and publishing them. */
#pragma once

#include "blockd/control/state/change.h"

struct volume_spec {
    struct qos_spec qos;
    const char *pool;
    uint64_t size_bytes;
    bool thick;
    const char *source_id; /* what to fill it from, unless it has that revision; or NULL */
    uint64_t revision;
    bool has_data;             /* the catalog has seen it whole, so it must not be made afresh */
    uint64_t confirmed_bytes;  /* how large that data is, which is less while it is to grow */
    bool has_failed;           /* as the node has once reported; it counts only without a record */
    bool is_lost;              /* the operator has given it up */
    uint64_t block_bytes;      /* 0 for its source's or its pool's */
    uint64_t term;             /* grows each time that it changes its node or pool */
    const char *move_id;       /* the copy that is to become it, or NULL */
    const char *previous_pool; /* where that leaves old data on this node, or NULL */
};

/* While a copy is running, returns -EINPROGRESS and sets `percent`. */
int volume_put(struct node *node, const struct change *change, const struct volume_spec *spec,
               unsigned *percent);
