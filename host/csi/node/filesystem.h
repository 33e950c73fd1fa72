/* Finding out what a device holds, and making and growing filesystems. */
#pragma once

#include <stdint.h>

#include "host/stack.h"

struct filesystem {
    const char *name;
    uint64_t least_bytes;      /* of a volume that is to get one */
    const char *mount_options; /* before the user's */
};

extern const struct filesystem *const filesystem_usual;

/* NULL if it is not supported. */
const struct filesystem *filesystem_named(const char *name);

struct filesystem_order {
    const struct stack *stack;
    int fd; /* from stack_open() */
    const char *volume_id;
    const struct filesystem *wanted; /* or NULL for any */
    bool may_format;
};

/* Gives the filesystem that the device has, after making one if it has been read and is blank.
 * -EBUSY if it holds something else, and -EAGAIN if it cannot be read. */
int filesystem_provide(const struct filesystem_order *order, const struct filesystem **found,
                       struct error *error);

/* To the device's size. It has to be mounted for writing at `path`. */
int filesystem_grow(const struct filesystem *filesystem, const struct stack *stack, int fd,
                    const char *path, struct error *error);
