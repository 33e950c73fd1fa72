/* The record of a volume that is staged, or being staged, on this node. It is stored under /run, so
 * it survives a restart of the plugin, and vanishes with the mounts at a reboot. Claim the volume
 * before changing its record. */
#pragma once

#include "host/csi/node/mounts.h"
#include "host/mapping.h"

enum {
    STAGING_TARGETS_MAX = 256
};

struct staging {
    json_t *document; /* owns the other members; NULL if there is no record */
    const char *tenant_id, *volume_id, *attachment_id;
    const char *group; /* the lock group, for a mapping_request */
    const char *path;
    const json_t *use; /* from staging_describe_use() */
    /* Maps each published path to its use; after a kill, a path may be listed but not mounted. */
    json_t *targets;
    bool is_block, is_ready;
    bool writes; /* it is staged for writing; valid once `is_ready` */
};

/* Frees the record and zeroes the struct. A `struct staging` has to start zeroed. */
void staging_done(struct staging *staging);

/* Returns a new JSON value for the capability. Equal capabilities give equal values. */
json_t *staging_describe_use(const struct capability *use);

/* Replaces `staging` with a record that is not ready, and not yet stored. */
int staging_begin(struct staging *staging, const json_t *attachment, const char *path,
                  const struct capability *use, struct error *error);

/* Returns 1, or 0 if the volume has no record. */
int staging_load(const char *node, const char *volume_id, struct staging *staging,
                 struct error *error);
int staging_store(const char *node, const struct staging *staging, struct error *error);
int staging_remove(const char *node, struct staging *staging, struct error *error);

/* Returns a new array of the IDs of the volumes that have a record. */
json_t *staging_list(const char *node);

/* Returns 1 if the topmost mount at that path is the volume, 0 if nothing is mounted there, or
 * -EBUSY if something else is. */
int staging_find_mount(const struct staging *staging, const char *path, struct mount_point *point,
                       struct error *error);

/* Unmounts the volume if it is there. -EBUSY if something else is. */
int staging_unmount(const struct staging *staging, const char *path, struct error *error);

/* Forgets the targets where the volume is not mounted. */
int staging_prune_targets(struct staging *staging, struct error *error);
