/* The block device or file under a pool: opening it exclusively, and asking Linux about it. Its IO
 * is in transfer.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

struct device {
    int fd;
    int plain_fd; /* without O_DIRECT; it also does the flushes, so that no write takes their errors
                   */
    int claim_fd; /* does no IO, so its lock ends with this process */
    uint32_t sector_bytes; /* the unit of the pool's IO */
    bool is_file, is_direct;
    uint32_t true_sector_bytes; /* what the device reports, which may be less */
};

struct device_size {
    uint64_t bytes;
    bool is_sparse;
    uint64_t room_below_bytes; /* for a sparse file, what its filesystem has free */
};

/* Returns -EBUSY if it is mounted, or if a running process has it. If a process that had it has
 * died, this waits until that one's IO has ended. */
int device_open(struct device *device, const char *path, bool writes, struct error *error);

/* Also after device_open() has failed. */
void device_close(struct device *device);

/* Returns -ESTALE for a file that has been removed. */
int device_measure(const struct device *device, struct device_size *size);

/* Returns 1 and describes the first signature of another program, or 0 if there is none. */
int device_find_signature(const struct device *device, struct error *found);

/* Whether a file has been removed, or is shorter than `bytes`. It does not block. */
bool device_is_cut_short(const struct device *device, uint64_t bytes);
