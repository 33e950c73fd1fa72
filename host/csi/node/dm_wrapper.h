/* Device-mapper devices that berth-csi puts on top of an attachment's multipath device. All are
 * dm-linear devices, except the one for replay, which is a dm-snapshot. Only berth-csi removes a
 * wrapper, and while it exists, the multipath device cannot go away.
 *
 * A container knows a device only by its number. Once a detach has removed the multipath device,
 * that number is reused for the next volume. So a workload gets a wrapper, whose number stays
 * taken. A read-only wrapper also refuses writes, which a read-only bind mount of a device node
 * does not. */
#pragma once

#include "host/linux/multipath.h"

#define DM_WRAPPER_HEAD_BYTES 4096

enum dm_wrapper_kind {
    DM_WRAPPER_WRITABLE,
    DM_WRAPPER_READ_ONLY,
    /* For mkfs. It is DM_WRAPPER_HEAD_BYTES shorter than the multipath device, and its first
     * DM_WRAPPER_HEAD_BYTES are stored in that device's last. */
    DM_WRAPPER_FOR_MKFS,
    /* For replaying a read-only volume's journal. Writes to it go to a scratch device. */
    DM_WRAPPER_FOR_REPLAY,
    DM_WRAPPER_KIND_COUNT,
};

/* For these three, the caller has to hold the multipath device open. */
int dm_wrapper_provide(const struct multipath *multipath, enum dm_wrapper_kind kind,
                       struct block_device *wrapper, struct error *error);
int dm_wrapper_provide_for_replay(const struct multipath *multipath,
                                  const struct block_device *scratch, struct block_device *wrapper,
                                  struct error *error);
int dm_wrapper_grow_all(const struct multipath *multipath, struct error *error);

/* -EBUSY if the wrapper is still open after 10 s. */
int dm_wrapper_remove(const char *attachment_id, enum dm_wrapper_kind kind, struct error *error);
int dm_wrapper_remove_all(const char *attachment_id, struct error *error);
