/* Mounts and unmounts. Each step is atomic, so a kill leaves it either done or not done. */
#pragma once

#include <limits.h>

#include "host/csi/node/mount_flags.h"

/* Resolves the path to the form that the kernel's table of mounts uses. The path need not exist
 * yet. */
int mounts_resolve(const char *path, char resolved[PATH_MAX], struct error *error);

struct mount_point {
    dev_t device; /* the filesystem's device, or the device whose node is bind-mounted there */
    const struct filesystem *filesystem; /* or NULL */
    bool is_read_only; /* the filesystem itself is read-only, and not only this mount */
};

/* Returns 1 and the topmost mount at the resolved path, or 0. */
int mounts_find(const char *path, struct mount_point *point, struct error *error);

/* -EROFS if the filesystem has to write before it can be read, and the disk is read-only. -EBUSY if
 * a repeat would fail too. */
int mounts_mount(const struct block_device *disk, const struct filesystem *filesystem,
                 const struct mount_options *options, const char *path, struct error *error);

/* Bind-mounts `source`, which is a mount or a device node of the attachment, on `target`. It
 * creates `target` if need be. */
int mounts_bind(const char *attachment_id, const char *source, const char *target,
                unsigned long flags, struct error *error);

/* It waits until the filesystem has written everything. -EBUSY if it is in use. */
int mounts_unmount(const char *path, struct error *error);

/* Removes the copies that other mount namespaces have of a mount that was on this directory. */
void mounts_end_copies(const char *path);

/* Removes what mounts_bind() has made, but never anything that holds data. */
int mounts_remove_target(const char *path, struct error *error);
