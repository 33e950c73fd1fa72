/* A capability's mount_flags. CSI says that they may hold a secret, so a message gives the name of
 * a flag and never its value. */
#pragma once

#include "host/csi/capability.h"

enum {
    MOUNT_FLAGS_SIZE = 2048
};

struct mount_options {
    unsigned long flags;
    char others[MOUNT_FLAGS_SIZE]; /* the filesystem's own flags, each after a comma */
};

/* -EINVAL for a flag that would do more than mount a filesystem, such as "bind". */
int mounts_read_options(const struct capability *use, struct mount_options *options,
                        struct error *error);

/* Writes a message for a mount that failed with EINVAL, and returns -EBUSY. */
int mounts_explain_refusal(const struct filesystem *filesystem, const struct mount_options *options,
                           struct error *error);
