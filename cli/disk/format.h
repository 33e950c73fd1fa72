/* Makes disk pools, without destroying anything by accident. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum format_force {
    FORMAT_NOTHING, /* it only tells what is there */
    FORMAT_BLANK_ONLY,
    FORMAT_ALL_BUT_POOLS,
    FORMAT_ANYTHING,
};

/* The device holds a disk pool, which has been left as it is. */
#define FORMAT_HOLDS_POOL (-EALREADY)

/* -EBUSY for a file that backs a loop device, or that a program has locked. */
int require_unused_file(const char *path, struct error *error);

/* Whether a program, such as a storage node, has locked the device or the file. */
bool is_locked(const char *path);

/* Formats a device or a file that exists. -EBUSY if it is in use, and -EEXIST if it holds something
 * that may not be erased. */
int format_existing(const char *path, enum format_force force, struct error *error);

struct pool_file {
    uint64_t size_bytes;
    bool is_sparse;
    uint32_t journal_blocks; /* 0 chooses by the size */
    bool may_replace;        /* a file that is not in use */
};

/* Makes a pool in a new file of mode 0600, which appears only once it is complete. */
int format_new_file(const char *path, const struct pool_file *file, struct error *error);
