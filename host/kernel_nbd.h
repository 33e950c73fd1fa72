/* The kernel's nbd driver, through netlink. A device carries its attachment's ID as its backend. */
#pragma once

#include "host/attachment.h"
#include "host/disk.h"

/* Loads the module if need be. */
int kernel_nbd_require(struct error *error);

/* Returns 1 and the attachment's device, or 0. */
int kernel_nbd_find(const char *attachment_id, struct disk *disk, struct error *error);

/* Makes a device, or gives the one that there is a new connection if it has lost its own. */
int kernel_nbd_map(const struct attachment *attachment, struct disk *disk, struct error *error);

int kernel_nbd_resize(const struct disk *disk, const char *attachment_id, uint64_t bytes,
                      struct error *error);

/* -EBUSY if a program keeps the device open and `force` is not set. A device that is taken from a
 * program is dead, but is still found until the program has closed it. */
int kernel_nbd_unmap(const struct disk *disk, bool force, struct error *error);
