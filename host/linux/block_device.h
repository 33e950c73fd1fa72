/* A block device of this host, whatever its driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

struct block_device {
    char node[48];  /* "/dev/rnbd0" */
    char sysfs[48]; /* "/sys/block/rnbd0" */
};

#define BLOCK_DEVICE_DIRECTORY "/sys/block"
#define BLOCK_DEVICE_SECTOR_BYTES 512 /* the unit of sysfs, whatever the block size */

void block_device_init(struct block_device *disk, const char *name);
void block_device_init_dm(struct block_device *disk, unsigned minor_number);
int block_device_init_by_number(struct block_device *disk, dev_t number);
int block_device_number(const struct block_device *disk, dev_t *number, struct error *error);
bool block_device_is_read_only(const struct block_device *disk);

/* Stops the kernel from merging requests on the disk whose directory in sysfs is given. Under
 * dm-multipath in bio mode, the kernel logs a warning when a path merges a readahead with a plain
 * read. */
void block_device_forbid_merges(const char *sysfs);

/* Returns whether the disk has IO in flight. `progress` gets a number that changes whenever an IO
 * completes. */
bool block_device_is_busy(const struct block_device *disk, uint64_t *progress);

/* Gives what has been read and written on the disk whose directory in sysfs is given. */
void block_device_count_bytes(const char *sysfs, uint64_t *read_bytes, uint64_t *written_bytes);

/* Waits up to 10 s until the disk's node in /dev exists and has the disk's device number. */
int block_device_wait_for_node(const struct block_device *disk, struct error *error);

/* Opens the disk's node, and makes sure that it has led to the disk. Returns a descriptor. */
int block_device_open(const struct block_device *disk, int flags, struct error *error);

int block_device_size(const struct block_device *disk, uint64_t *bytes, struct error *error);

/* Makes what was written durable. -EBUSY if the disk or a partition is mounted or claimed. */
int block_device_flush_idle(const struct block_device *disk, struct error *error);

/* Flushes as much as it can of a disk that is in use, before the disk is taken from its users. */
void block_device_flush_busy(const struct block_device *disk);

/* -EBUSY if a process has the disk or a partition of it open. For drivers that would unmap a disk
 * without checking that. */
int block_device_require_closed(const struct block_device *disk, struct error *error);

/* Writes the message that a program has the disk open, and returns -EBUSY. */
int block_device_explain_open(const struct block_device *disk, struct error *error);
