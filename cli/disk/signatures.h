/* What a device or a file holds before it becomes a pool. `path` is for messages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* -EEXIST if it has a signature or partitions, or is a file with anything but zeros in it. */
int signatures_require_none(int fd, const char *path, struct error *error);

/* Erases every signature, and makes Linux forget the partitions. -EBUSY, with nothing erased, if a
 * partition is open. */
int signatures_wipe(int fd, const char *path, struct error *error);

/* Whether a disk pool starts at that byte. It takes no lock, and the descriptor may have O_DIRECT.
 */
bool signatures_has_pool_at(int fd, uint64_t start);

/* -EEXIST if one of its partitions holds a disk pool. */
int signatures_require_no_pool_in_partitions(int fd, const char *path, struct error *error);
