/* The kernel's nbd driver, through netlink. A device carries its attachment's ID as its backend. */
#pragma once

#include "host/drivers/api_attachment.h"
#include "host/linux/block_device.h"

/* Loads the module if need be. */
int nbd_netlink_require(struct error *error);

/* Returns 1 and the attachment's device, or 0. */
int nbd_netlink_find(const char *attachment_id, struct block_device *disk, struct error *error);

bool nbd_netlink_serves(const struct block_device *disk, const char *attachment_id);

/* Makes a device, or gives the one that there is a new connection if it has lost its own. One that
 * has been unmapped but is still held may be named as `dead`. */
int nbd_netlink_map(const struct attachment *attachment, const struct block_device *dead,
                    struct block_device *disk, struct error *error);

int nbd_netlink_resize(const struct block_device *disk, const char *attachment_id, uint64_t bytes,
                       struct error *error);

/* -EBUSY if a program keeps the device open and `force` is not set. A device that is taken from a
 * program is dead, but is still found until the program has closed it. */
int nbd_netlink_unmap(const struct block_device *disk, bool force, struct error *error);

/* Unmaps it by force, which fails the IO that it has. This needs no lock. */
int nbd_netlink_cut(const struct block_device *disk, const char *attachment_id,
                    struct error *error);

/* The driver keeps the IO of a connection that it has lost, and tells of that only those who
 * listen. This fails until the module is loaded. */
struct nl_sock;
int nbd_netlink_watch(struct nl_sock **socket);
void nbd_netlink_unwatch(struct nl_sock **socket); /* accepts a pointer to NULL */

/* Returns 1 and a device that has lost its connection, 0, or an error if news may have been lost.
 */
int nbd_netlink_next_loss(struct nl_sock *socket, struct block_device *disk);
