/* The record of a volume or a snapshot in the node's database. */
#pragma once

#include "blockd/control/state/change.h"

struct volume_record {
    struct volume_shape shape;
    char tenant_id[ID_SIZE]; /* as loaded; it may be empty */
    struct pool *pool;       /* a placeholder if the pool is missing; see state/pools.h */
    uint32_t block_bytes;
    uint64_t revision;
    bool has_failed, is_damaged, is_lost;
    /* The size comes from a catalog that may be old, and could not be compared with the data
     * because the pool was missing. */
    bool is_size_unverified;
    bool has_uncommitted_copy; /* a rollback is recorded, and may not have taken effect yet */
};

int volume_load_record(struct node *node, const char *id, struct volume_record *record);
int volume_store_record(struct node *node, const struct change *change,
                        const struct volume_record *record, const struct qos_spec *settings);
int volume_require_detached(struct node *node, const struct change *change);

/* Finishes a rollback that has been recorded, if there is one; see put.h. */
int volume_commit_copy(struct node *node, struct volume_record *record);

/* Finishes the recorded rollbacks of all volumes in a pool. */
int volumes_commit_copies(struct node *node, const char *pool);
