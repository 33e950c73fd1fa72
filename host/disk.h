/* A block device of this host, whatever its driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

struct disk {
    char node[48];  /* "/dev/rnbd0" */
    char sysfs[48]; /* "/sys/block/rnbd0" */
};

#define DISK_DIRECTORY "/sys/block"
#define DISK_SECTOR_BYTES 512 /* the unit of sysfs, whatever the block size */

void disk_init(struct disk *disk, const char *name);
void disk_init_dm(struct disk *disk, unsigned minor_number);
int disk_init_by_number(struct disk *disk, dev_t number);
int disk_number(const struct disk *disk, dev_t *number, struct error *error);
bool disk_is_read_only(const struct disk *disk);

/* Takes its directory in sysfs. Under a stack in bio mode, the kernel warns when a path merges a
 * read ahead with a plain read. */
void disk_forbid_merges(const char *sysfs);

/* Returns whether it has IO under way, and gives a number that changes whenever some ends. */
bool disk_is_busy(const struct disk *disk, uint64_t *progress);

/* Waits up to 10 s until the node exists and leads to this disk. */
int disk_wait_for_node(const struct disk *disk, struct error *error);

int disk_size(const struct disk *disk, uint64_t *bytes, struct error *error);

/* Makes what was written durable. -EBUSY if the disk or a partition is mounted or claimed. */
int disk_flush_idle(const struct disk *disk, struct error *error);

/* Saves what can be saved of a disk that is about to be taken from its users. */
void disk_flush_busy(const struct disk *disk);

/* -EBUSY if a process has the disk or a partition open. For drivers that do not check themselves.
 */
int disk_require_closed(const struct disk *disk, struct error *error);

/* Says that a program has it open, and returns -EBUSY. */
int disk_explain_open(const struct disk *disk, struct error *error);
