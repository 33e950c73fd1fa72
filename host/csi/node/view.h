/* Devices on top of an attachment's stack. Unlike the stack, they are removed only by
 * berth-csi, and they keep it from going.
 *
 * A container knows a device only by its number, and the stack's is given to the next volume once a
 * detach has removed it. So a workload gets a view. A read-only one also does what a read-only
 * mount of a node does not: it refuses writes. */
#pragma once

#include "host/stack.h"

#define VIEW_HEAD_BYTES 4096

enum view_kind {
    VIEW_WRITABLE,
    VIEW_READ_ONLY,
    /* For mkfs. It is VIEW_HEAD_BYTES shorter, and its head lies in the stack's last bytes. */
    VIEW_WITH_HEAD_ASIDE,
    /* For replaying a read-only volume's journal. What is written to it goes to a scratch device.
     */
    VIEW_WITH_WRITES_ASIDE,
    VIEW_KIND_COUNT,
};

/* All three need the stack to be held open. */
int view_provide(const struct stack *stack, enum view_kind kind, struct disk *view,
                 struct error *error);
int view_provide_with_writes_aside(const struct stack *stack, const struct disk *scratch,
                                   struct disk *view, struct error *error);
int view_grow_all(const struct stack *stack, struct error *error);

/* -EBUSY if it is still open after a wait. */
int view_remove(const char *attachment_id, enum view_kind kind, struct error *error);
int view_remove_all(const char *attachment_id, struct error *error);
