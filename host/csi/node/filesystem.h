/* Finding out what a device holds, and making, repairing and growing filesystems. */
#pragma once

#include <stdint.h>

#include "host/linux/multipath.h"

struct filesystem {
    const char *name;
    uint64_t least_bytes;      /* the smallest volume that it can be made on */
    const char *mount_options; /* these come before the user's */
    const char *repair_tool;
};

extern const struct filesystem *const filesystem_default;

/* Returns NULL for a filesystem that is not supported. */
const struct filesystem *filesystem_named(const char *name);

struct filesystem_spec {
    const struct multipath *multipath;
    int fd; /* from multipath_open() */
    const char *tenant_id, *volume_id;
    const struct filesystem *wanted; /* or NULL for any */
    bool may_write;
};

/* Gives the filesystem on the device. It makes one first if the device could be read and is blank.
 * With `may_write`, it also repairs what is safe to repair. -EBUSY if the device holds something
 * else or needs more repair, and -EAGAIN if it cannot be read. */
int filesystem_provide(const struct filesystem_spec *spec, const struct filesystem **found,
                       struct error *error);

/* Grows the filesystem to the device's size. It has to be mounted for writing at `path`. -EBUSY if
 * the tool has refused. */
int filesystem_grow(const struct filesystem *filesystem, const struct multipath *multipath, int fd,
                    const char *path, struct error *error);

/* Says what is wrong with the filesystem that is mounted from `device` at `path`, or returns NULL.
 * It does no IO. */
const char *filesystem_find_fault(dev_t device, const char *path);
