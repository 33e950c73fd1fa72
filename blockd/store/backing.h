/* What Linux tells of the filesystem and the disks under a pool. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether they take checksums, parity or a second copy from the buffer of a direct IO. */
bool backing_needs_stable_buffers(int fd);

/* Writes a text that is another after each boot, and after each mount of XFS or ext4. */
int backing_identify_cache(int fd, char *text, size_t size);

/* Writes the top of the filesystem that holds the directory, or that would hold it if it were made.
 */
void backing_find_mount_point(const char *directory, char mount_point[PATH_MAX]);
