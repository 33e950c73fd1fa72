/* Devices on top of an attachment's stack. Unlike the stack, they are removed only by
 * berth-csi, and they keep it from going.
 *
 * A container knows a device only by its number, and the stack's is given to the next volume once a
 * detach has removed it. So a workload gets a view. A read-only one also does what a read-only
 * mount of a node does not: it refuses writes. */
#pragma once

#include "host/linux/multipath.h"

#define DM_WRAPPER_HEAD_BYTES 4096

enum dm_wrapper_kind {
    DM_WRAPPER_WRITABLE,
    DM_WRAPPER_READ_ONLY,
    /* For mkfs. It is DM_WRAPPER_HEAD_BYTES shorter, and its head lies in the stack's last bytes.
     */
    DM_WRAPPER_FOR_MKFS,
    /* For replaying a read-only volume's journal. What is written to it goes to a scratch device.
     */
    DM_WRAPPER_FOR_REPLAY,
    DM_WRAPPER_KIND_COUNT,
};

/* All three need the stack to be held open. */
int dm_wrapper_provide(const struct multipath *multipath, enum dm_wrapper_kind kind,
                       struct block_device *wrapper, struct error *error);
int dm_wrapper_provide_for_replay(const struct multipath *multipath,
                                  const struct block_device *scratch, struct block_device *wrapper,
                                  struct error *error);
int dm_wrapper_grow_all(const struct multipath *multipath, struct error *error);

/* -EBUSY if it is still open after a wait. */
int dm_wrapper_remove(const char *attachment_id, enum dm_wrapper_kind kind, struct error *error);
int dm_wrapper_remove_all(const char *attachment_id, struct error *error);
