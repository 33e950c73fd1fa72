/* What Linux reports about the filesystem and the disks under a pool. */
#pragma once

#include <limits.h>

#include "blockd/store/device_queue.h"
#include "blockd/store/pool.h"

/* Sets the pool's `needs_stable_buffers` and `cache_id`. The descriptor is that of a block device
 * or of a file. */
int backing_describe(struct pool *pool, int fd, bool is_direct, struct error *error);

/* Gets the queue of the disk under a file or a block device; of several, the one that holds the
 * fewest requests. Gives NULL for a block device on which io_uring never sleeps. */
int backing_get_queue(int fd, struct device_queue **queue);

/* The block size of the filesystem that holds a file. */
uint32_t backing_block_bytes(int fd);

/* Finds the mount point of the filesystem that holds the directory, or that would hold it if it
 * were created. */
void backing_find_mount_point(const char *directory, char mount_point[PATH_MAX]);
