/* The record of a volume that is, or is being, staged on this node. It lies under /run, so it
 * outlasts the plugin, but not the mounts. Claim the volume to change it. */
#pragma once

#include "host/csi/node/mounts.h"
#include "host/mapping.h"

enum {
    STAGING_TARGETS_MAX = 256
};

struct staging {
    json_t *document; /* owns the rest; NULL if there is no record */
    const char *tenant_id, *volume_id, *attachment_id;
    const char *group; /* for a mapping_request */
    const char *path;
    const json_t *use; /* from staging_describe_use() */
    json_t *targets;   /* their uses by their paths; a kill can leave one that is not mounted */
    bool is_block, is_ready;
    bool writes; /* once it is ready */
};

/* Start from a zeroed one. */
void staging_done(struct staging *staging);

/* A new value, which is equal for equal uses. */
json_t *staging_describe_use(const struct capability *use);

/* Replaces `staging` with a record that is not ready, and not yet stored. */
int staging_begin(struct staging *staging, const json_t *attachment, const char *path,
                  const struct capability *use, struct error *error);

/* Returns 1, or 0 if there is none. */
int staging_load(const char *node, const char *volume_id, struct staging *staging,
                 struct error *error);
int staging_store(const char *node, const struct staging *staging, struct error *error);
int staging_remove(const char *node, struct staging *staging, struct error *error);

/* A new array of the IDs of the volumes that have one. */
json_t *staging_list(const char *node);

/* Returns 1 if the volume is mounted on top at that path, 0 if nothing is, or -EBUSY. */
int staging_find_mount(const struct staging *staging, const char *path, struct mount_point *point,
                       struct error *error);

/* Unmounts the volume if it is there. -EBUSY if something else is. */
int staging_unmount(const struct staging *staging, const char *path, struct error *error);

/* Forgets the targets where the volume is not mounted. */
int staging_prune_targets(struct staging *staging, struct error *error);
