/* What other programs have left on a device: filesystems, RAID, LVM, LUKS, swap and partition
 * tables. */
#pragma once

#include <blkid.h>

#include "common/error.h"

/* Returns NULL if the device cannot be probed. */
blkid_probe signature_probe_begin(int fd);

static inline void signature_probe_end(blkid_probe *probe)
{
    blkid_free_probe(*probe);
}

/* Returns 1 and describes the next signature, 0 if there is none, or -EIO. It accepts NULL. */
int signature_find_next(blkid_probe probe, struct error *found);
