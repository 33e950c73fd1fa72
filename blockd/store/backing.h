/* What Linux reports about the filesystem and the disks under a pool. */
#pragma once

#include <limits.h>

#include "blockd/store/pool.h"

/* Sets the pool's `needs_stable_buffers` and `cache_id`. The descriptor is that of a block device
 * or of a file. */
int backing_describe(struct pool *pool, int fd, bool is_direct, struct error *error);

/* The block size of the filesystem that holds a file. */
uint32_t backing_block_bytes(int fd);

/* Finds the mount point of the filesystem that holds the directory, or that would hold it if it
 * were created. */
void backing_find_mount_point(const char *directory, char mount_point[PATH_MAX]);
