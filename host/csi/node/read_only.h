/* Mounts a filesystem without writing to its volume. In the snapshot of a mounted filesystem, the
 * newest files are only in the journal. The journal is therefore replayed on a dm-snapshot device,
 * which sends the writes to a scratch device. */
#pragma once

#include "host/csi/node/mounts.h"

/* The options must have MS_RDONLY, and the caller holds the multipath device open. The wrappers
 * that this makes stay until dm_wrapper_remove_all(). */
int read_only_mount(const struct multipath *multipath, const struct filesystem *filesystem,
                    const struct mount_options *options, const char *path, struct error *error);
