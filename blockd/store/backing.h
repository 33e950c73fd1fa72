/* What Linux reports about the filesystem and the disks under a pool. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether the filesystem or the disks compute checksums or parity, or write a second copy, straight
 * from the buffer of a direct IO. */
bool backing_needs_stable_buffers(int fd);

/* Writes a text that changes with each boot, and with each mount of XFS or ext4. */
int backing_identify_cache(int fd, char *text, size_t size);

/* Finds the mount point of the filesystem that holds the directory, or that would hold it if it
 * were created. */
void backing_find_mount_point(const char *directory, char mount_point[PATH_MAX]);
