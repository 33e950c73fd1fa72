/* What the node's database has of a volume or a snapshot. */
#pragma once

#include "blockd/control/state/change.h"

struct volume_record {
    struct volume_shape shape;
    struct pool *pool; /* it may be a stand-in; see pools.h */
    uint32_t block_bytes;
    uint64_t revision;
    bool has_failed, is_damaged, is_lost;
    bool is_size_unverified; /* its size is from a catalog that may be old, and its pool was missing
                              */
    bool has_uncommitted_copy; /* a rollback has been decided, and may have yet to take effect */
};

int volume_load_record(struct node *node, const char *id, struct volume_record *record);
int volume_store_record(struct node *node, const struct change *change,
                        const struct volume_record *record, const struct qos_spec *settings);
int volume_require_detached(struct node *node, const struct change *change);

/* Finishes a rollback that has been recorded, if there is one; see put.h. */
int volume_commit_copy(struct node *node, struct volume_record *record);

/* Does that for every volume of a pool. */
int volumes_commit_copies(struct node *node, const char *pool);
