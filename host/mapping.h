/* Maps volumes as block devices of this host. Every call is safe to repeat. Maps and unmaps need
 * root, and a lock serialises them across processes and threads. */
#pragma once

#include "host/drivers/mapping_request.h"
#include "host/linux/multipath.h"

/* Gives the name of the attachment's lock group, which is shorter than ID_SIZE. A map or unmap
 * waits only for others of its group. */
const char *mapping_group_of(const json_t *attachment);

struct mapping {
    char attachment_id[ID_SIZE];
    char device[MULTIPATH_LINK_SIZE];
    uint64_t size_bytes;
    unsigned wanted_path_count; /* see `count_wanted_paths` in struct device_driver */
};

/* Attaches and maps the volume, or grows its device if it is mapped already. If the map fails, an
 * attachment that this call made is removed again. With `force`, it starts a new session even if
 * that cuts off the previous one. If the host's agent is running, a new device gets a multipath
 * device on top, which the agent looks after from then on. */
int mapping_map(const struct mapping_request *request, struct mapping *mapping,
                struct client_error *error);

/* Grows the volume's devices on this machine to its present size, and never shrinks one. It needs
 * root only if a device has to grow. Returns 1 and a device, or 0 if there is none. */
int mapping_refresh(const struct mapping_request *request, struct mapping *mapping,
                    struct client_error *error);

/* Flushes, unmaps and detaches. It also unmaps devices that a detach from elsewhere has left
 * behind. Without `force`, a device that is in use (-EBUSY) or cannot be flushed stays mapped and
 * attached. Returns 1, or 0 if there was nothing to do. */
int mapping_unmap(const struct mapping_request *request, struct client_error *error);

/* Only detaches. Without `force`, it gives -EBUSY while the attachment is mapped on this machine.
 * Returns 1, or 0 if there was nothing to do. */
int mapping_detach(const struct mapping_request *request, struct client_error *error);

/* The same for every attachment of the volume. */
int mapping_detach_all(const struct mapping_request *request, struct client_error *error);

/* The next three are for a scratch volume, which is mapped without a multipath device even if an
 * agent runs. Only the attach, which is short, holds up the maps of other groups. */

/* Attaches the volume, and tells the agent to leave the attachment alone. Pass a zeroed attachment,
 * and call attachment_done() whether or not this succeeds. */
int mapping_attach_unmanaged(const struct mapping_request *request, struct attachment *attachment,
                             struct client_error *error);

/* Maps that attachment as it is, so that the caller can choose its paths first. */
int mapping_map_unmanaged(const struct mapping_request *request, struct attachment *attachment,
                          struct client_error *error);

/* Unmaps and detaches without a flush, even if the device is open. It takes an attachment's JSON.
 */
int mapping_discard(const struct mapping_request *request, const json_t *attachment,
                    struct client_error *error);

/* The rest is for the agent and the CSI driver, and neither attaches nor detaches. */

/* Maps the attachment, puts a multipath device on top and grows both, as far as each is needed.
 * Returns 1, or 0 if it has left the attachment alone: because it is mapped without a multipath
 * device, or because of the request's `needs_multipath`. */
int mapping_reconcile(const struct mapping_request *request, const char *attachment_id,
                      struct mapping *mapping, struct client_error *error);

/* Removes the devices of an attachment that has been detached, even if they are open. */
int mapping_unmap_detached(const char *attachment_id, struct client_error *error);

/* Unmaps the attachment, even if its volume has failed or its node is unreachable. -EBUSY if its
 * device is open. */
int mapping_release(const struct mapping_request *request, const char *attachment_id,
                    struct client_error *error);
