/* An attachment's devices on this host, whatever their driver, and the stack on top of them. All
 * changes need its group's lock. */
#pragma once

#include "host/mapping.h"

/* Returns 1 and what the attachment's users open, or 0. */
int devices_inspect(const char *id, struct mapping *mapping, struct error *error);

/* Makes or revives the driver's device, and grows it. If the attachment is noted as stacked, it
 * prepares the stack too. */
int devices_provide(const struct mapping_request *request, struct attachment *attachment,
                    struct client_error *error);

/* Gives them the size that the attachment's document has, if that is more. */
int devices_grow(const json_t *attachment, struct error *error);

/* After either, without the lock. -ENOENT if no device is left. */
int devices_activate(const json_t *attachment, struct mapping *mapping, struct error *error);

/* Without the lock: flushes the stack, if there is one. That can wait for an outage to end, and
 * ending it can take the lock. */
void devices_flush_unlocked(const char *id);

/* Whether it has a stack, and nothing says that the way to its node is lost. Needs no lock. */
bool devices_are_connected(const char *id);

/* Whether its path is an RDMA device of another session, as it is after a handover. Needs no lock.
 */
bool devices_are_superseded(const struct multipath *multipath, const char *session_id);

/* Once the stack is on that session, unmaps the devices of others. That can wait for a dead node,
 * so hold no lock. */
int devices_drop_superseded(const char *id, const char *session_id, struct error *error);

enum unmap_manner {
    UNMAP_IF_IDLE,
    UNMAP_IF_CLOSED, /* without a flush: this host caches nothing of a closed device */
    UNMAP_BY_FORCE,  /* after flushing what can be */
    UNMAP_FENCED,    /* nothing can be */
};

/* Succeeds only when no device of the attachment is left. Returns how many there were. */
int devices_unmap(const char *id, enum unmap_manner manner, struct error *error);

/* For devices that nobody has been given: there is nothing to flush, and they may have no node. */
int devices_discard(const char *id, struct error *error);
