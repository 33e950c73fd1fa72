/* The kernel's nbd driver, through netlink. A device carries its attachment's ID as its backend. */
#pragma once

#include "host/attachment.h"
#include "host/disk.h"

/* Loads the module if need be. */
int kernel_nbd_require(struct error *error);

/* Returns 1 and the attachment's device, or 0. */
int kernel_nbd_find(const char *attachment_id, struct disk *disk, struct error *error);

bool kernel_nbd_serves(const struct disk *disk, const char *attachment_id);

/* Makes a device, or gives the one that there is a new connection if it has lost its own. One that
 * has been unmapped but is still held may be named as `dead`. */
int kernel_nbd_map(const struct attachment *attachment, const struct disk *dead, struct disk *disk,
                   struct error *error);

int kernel_nbd_resize(const struct disk *disk, const char *attachment_id, uint64_t bytes,
                      struct error *error);

/* -EBUSY if a program keeps the device open and `force` is not set. A device that is taken from a
 * program is dead, but is still found until the program has closed it. */
int kernel_nbd_unmap(const struct disk *disk, bool force, struct error *error);

/* Unmaps it by force, which fails the IO that it has. This needs no lock. */
int kernel_nbd_cut(const struct disk *disk, const char *attachment_id, struct error *error);

/* The driver keeps the IO of a connection that it has lost, and tells of that only those who
 * listen. This fails until the module is loaded. */
struct nl_sock;
int kernel_nbd_watch(struct nl_sock **socket);
void kernel_nbd_unwatch(struct nl_sock **socket); /* accepts a pointer to NULL */

/* Returns 1 and a device that has lost its connection, 0, or an error if news may have been lost.
 */
int kernel_nbd_next_loss(struct nl_sock *socket, struct disk *disk);
