/* A block device for writes that must not reach a volume: a loop device on a sparse file that has
 * been unlinked. Both vanish at the device's last close, so a kill cannot leave them behind. */
#pragma once

#include "common/units.h"
#include "host/linux/block_device.h"

#define SCRATCH_BYTES (4 * GIB)

/* Returns a descriptor that keeps the device in existence. The file is made in `directory`. */
int scratch_open(const char *directory, struct block_device *disk, struct error *error);

/* Removes the empty file that is left in the directory if a kill comes before the unlink. */
void scratch_tidy(const char *directory);
