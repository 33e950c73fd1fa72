/* Finding out what a device holds, and making, repairing and growing filesystems. */
#pragma once

#include <stdint.h>

#include "host/linux/multipath.h"

struct filesystem {
    const char *name;
    uint64_t least_bytes;      /* of a volume that is to get one */
    const char *mount_options; /* before the user's */
    const char *repair_tool;
};

extern const struct filesystem *const filesystem_default;

/* NULL if it is not supported. */
const struct filesystem *filesystem_named(const char *name);

struct filesystem_spec {
    const struct multipath *multipath;
    int fd; /* from multipath_open() */
    const char *tenant_id, *volume_id;
    const struct filesystem *wanted; /* or NULL for any */
    bool may_write;
};

/* Gives the filesystem that the device has, after making one if it has been read and is blank. If
 * it may write, it repairs what is safe to repair. -EBUSY if it holds something else or needs more
 * repair, and -EAGAIN if it cannot be read. */
int filesystem_provide(const struct filesystem_spec *spec, const struct filesystem **found,
                       struct error *error);

/* To the device's size. It has to be mounted for writing at `path`. -EBUSY if the tool has refused.
 */
int filesystem_grow(const struct filesystem *filesystem, const struct multipath *multipath, int fd,
                    const char *path, struct error *error);

/* Of the one that is mounted from that device at `path`. NULL if it has none. It does no IO. */
const char *filesystem_find_fault(dev_t device, const char *path);
