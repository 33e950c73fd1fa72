/* An attachment's block devices on this host: those of its driver, and the multipath device on top
 * of them. Unless a function says otherwise, hold the lock of the attachment's group to change
 * them. */
#pragma once

#include "host/mapping.h"

/* Returns 1 and the device that the attachment's users open, or 0. */
int devices_inspect(const char *id, struct mapping *mapping, struct error *error);

/* Makes or revives the driver's device, and grows it. If the attachment is to have a multipath
 * device, it also loads that device's table. */
int devices_provide(const struct mapping_request *request, struct attachment *attachment,
                    struct client_error *error);

/* Grows the devices to the size in the attachment's JSON. It never shrinks them. */
int devices_grow(const json_t *attachment, struct error *error);

/* Completes devices_provide() or devices_grow(). Hold no lock. -ENOENT if no device is left. */
int devices_activate(const json_t *attachment, struct mapping *mapping, struct error *error);

/* Flushes the multipath device, if there is one. Hold no lock: the flush can wait for an outage to
 * end, and ending the outage can need the lock. */
void devices_flush_unlocked(const char *id);

/* Whether the attachment has a multipath device whose path is not known to be lost. Needs no lock.
 */
bool devices_are_connected(const char *id);

/* Whether the multipath device's path is known to belong to another session than `session_id`, as
 * it does after a handover. Needs no lock. */
bool devices_are_superseded(const struct multipath *multipath, const char *session_id);

/* Unmaps the devices of other sessions, provided that the multipath device has moved to
 * `session_id`. That can wait for a dead node, so hold no lock. */
int devices_drop_superseded(const char *id, const char *session_id, struct error *error);

enum unmap_manner {
    UNMAP_IF_IDLE,   /* flushes, and fails if the device is in use or the flush fails */
    UNMAP_IF_CLOSED, /* does not flush, since this host caches nothing of a closed device */
    UNMAP_BY_FORCE,  /* flushes what it can, and takes the device from its users */
    UNMAP_FENCED,    /* the same without the flush, which cannot succeed after a detach */
};

/* Succeeds only when no device of the attachment is left. Returns how many there were. */
int devices_unmap(const char *id, enum unmap_manner manner, struct error *error);

/* After a detach, gives the kernel some time to remove a device that goes only then. */
void devices_await_removal(const char *id);

/* Unmaps devices that no user has been given yet. There is nothing to flush, and they may have no
 * node in /dev. */
int devices_discard(const char *id, struct error *error);
