/* An NVMe attachment's device. A host that is connected has a namespace for every attachment of its
 * session, so mapping one only connects and waits, and only a detach removes one of several. */
#pragma once

#include "host/mapping.h"

/* All but the last need its group's lock. */

/* Brings the session's controllers and their secrets up to date, and finds the device. */
int nvme_provide_device(const struct mapping_request *request, const struct attachment *attachment,
                        struct block_device *disk, struct error *error);

/* Waits until the kernel has followed the volume's growth. */
int nvme_await_size(const char *attachment_id, const struct block_device *disk, uint64_t bytes,
                    struct error *error);

/* Disconnects each session that has only this attachment's namespace, or has lost that already. */
int nvme_release(const char *attachment_id, struct error *error);

/* After a detach: gives the kernel some time to remove the namespace. */
void nvme_await_removal(const char *attachment_id);
