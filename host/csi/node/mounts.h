/* Mounting, in steps that a kill leaves done or not done. */
#pragma once

#include <limits.h>

#include "host/csi/node/mount_flags.h"

/* As the kernel's table of mounts would have it, even if it does not exist yet. */
int mounts_resolve(const char *path, char resolved[PATH_MAX], struct error *error);

struct mount_point {
    dev_t device; /* the filesystem's, or the one whose node is bound there */
    const struct filesystem *filesystem; /* or NULL */
    bool is_read_only;                   /* the filesystem itself, and not only this mount */
};

/* Returns 1 and what is mounted on top at that resolved path, or 0. */
int mounts_find(const char *path, struct mount_point *point, struct error *error);

/* -EROFS if the filesystem has to write before it can be read, and the disk is read-only. -EBUSY if
 * a repeat would fail too. */
int mounts_mount(const struct block_device *disk, const struct filesystem *filesystem,
                 const struct mount_options *options, const char *path, struct error *error);

/* Shows a mount of the attachment, or a node of it, at `target` too, and makes that if need be. */
int mounts_bind(const char *attachment_id, const char *source, const char *target,
                unsigned long flags, struct error *error);

/* It waits until the filesystem has written everything. -EBUSY if it is in use. */
int mounts_unmount(const char *path, struct error *error);

/* Ends the copies that other mount namespaces have of what was mounted on that directory. */
void mounts_end_copies(const char *path);

/* Removes what mounts_bind() has made, but never anything that holds data. */
int mounts_remove_target(const char *path, struct error *error);
