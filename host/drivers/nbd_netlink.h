/* Controls the kernel's nbd driver through netlink. Each device carries its attachment's ID as its
 * backend identifier. */
#pragma once

#include "host/drivers/api_attachment.h"
#include "host/linux/block_device.h"

/* Loads the module if need be. */
int nbd_netlink_require(struct error *error);

/* Returns 1 and the attachment's device, or 0. It skips `dead`, which may be NULL: a device that
 * has been unmapped, but that something still holds open. */
int nbd_netlink_find(const char *attachment_id, const struct block_device *dead,
                     struct block_device *disk, struct error *error);

bool nbd_netlink_serves(const struct block_device *disk, const char *attachment_id);

/* Makes a device. If the attachment has one other than `dead`, it gives that device a new
 * connection in case it has lost its own. */
int nbd_netlink_map(const struct attachment *attachment, const struct block_device *dead,
                    struct block_device *disk, struct error *error);

int nbd_netlink_resize(const struct block_device *disk, const char *attachment_id, uint64_t bytes,
                       struct error *error);

/* -EBUSY if a program has the device open and `force` is not set. A device that is unmapped by
 * force is dead, but is still found until the program has closed it. */
int nbd_netlink_unmap(const struct block_device *disk, bool force, struct error *error);

/* Unmaps the device by force if it is still the attachment's, which fails its IO in flight. It
 * needs no lock. */
int nbd_netlink_disconnect(const struct block_device *disk, const char *attachment_id,
                           struct error *error);

/* Subscribes to reports of lost connections. The kernel holds on to the IO of such a connection,
 * and reports the loss only to sockets that are subscribed at the time. Fails until the module is
 * loaded. */
struct nl_sock;
int nbd_netlink_watch(struct nl_sock **socket);
void nbd_netlink_unwatch(struct nl_sock **socket); /* accepts a pointer to NULL */

/* Returns 1 and a device that has lost its connection, 0 if there is no more to report, or an error
 * if reports may have been dropped. */
int nbd_netlink_next_loss(struct nl_sock *socket, struct block_device *disk);
