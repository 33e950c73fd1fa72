/* A block device for writes that must not reach a volume: a loop device on a sparse file, which has
 * no name. Both go with the device's last close, so no kill leaves them behind. */
#pragma once

#include "common/units.h"
#include "host/linux/block_device.h"

#define SCRATCH_BYTES (4 * GIB)

/* Returns a descriptor that holds the device. The file is on the filesystem of that directory. */
int scratch_open(const char *directory, struct block_device *disk, struct error *error);

/* The file has a name for a moment, so a kill can leave an empty one in the directory. */
void scratch_tidy(const char *directory);
