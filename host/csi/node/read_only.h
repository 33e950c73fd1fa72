/* Mounting a filesystem without writing to its volume. The snapshot of a mounted filesystem has its
 * newest files only in the journal, so that is replayed on a view that keeps writes aside. */
#pragma once

#include "host/csi/node/mounts.h"

/* The options have MS_RDONLY. The stack is held open, and the views stay until they are removed. */
int read_only_mount(const struct multipath *multipath, const struct filesystem *filesystem,
                    const struct mount_options *options, const char *path, struct error *error);
