/* The kernel's NVMe host, through /dev/nvme-fabrics and sysfs. No message holds a subsystem's name
 * or a secret. */
#pragma once

#include "common/id.h"
#include "host/drivers/driver.h"
#include "host/linux/block_device.h"

#define NVME_CORE_MODULE "/sys/module/nvme_core"
#define NVME_MULTIPATH_IS_OFF "NVMe's native multipath is off, so a volume gets only one path"
#define NVME_MULTIPATH_REMEDY                                                                      \
    "boot with nvme_core.multipath=Y, on a kernel with CONFIG_NVME_MULTIPATH"

struct nvme_device {
    struct block_device disk;
    char session_id[ID_SIZE];
};

/* Loads the module if need be. */
int nvme_require_driver(struct error *error);

/* Without it, each path would give a device of its own. The driver has to be loaded. */
bool nvme_has_native_multipath(void);

/* Both return whether it is a namespace of that attachment. */
bool nvme_find(const char *attachment_id, struct session_filter filter, struct nvme_device *device);
bool nvme_inspect(const struct block_device *disk, const char *attachment_id,
                  struct nvme_device *device);

struct nvme_paths {
    unsigned count, live_count;
};

struct nvme_paths nvme_count_paths(const struct nvme_device *device);

/* Has the kernel merge no requests on any path of the device's subsystem, which can wait for their
 * IO. Returns whether the device has appeared on each path that is connected. */
bool nvme_forbid_merges(const struct nvme_device *device);

struct nvme_connection {
    const char *address;
    int port;
    const char *subsystem_nqn, *host_nqn;
    const char *host_id, *host_secret, *controller_secret; /* each may be NULL */
    bool fails_fast; /* in an outage, so that a stack decides how long IO waits */
};

/* Succeeds if that controller exists already. */
int nvme_connect(const struct nvme_connection *connection, struct error *error);

/* Gives the session's controllers these secrets, which they show at once. Unless it `fails_fast`,
 * it has their IO wait. */
int nvme_update(const char *session_id, const struct nvme_connection *connection,
                struct error *error);

/* Has the kernel look for new and grown namespaces, in case it has missed their notice. */
void nvme_rescan(const char *session_id);

/* Removes the session's controllers and namespaces, whoever has them open. It can wait for a dead
 * node.
 */
int nvme_disconnect(const char *session_id, struct error *error);

/* The same, unless the session has a namespace of another attachment. */
int nvme_disconnect_if_last(const char *session_id, const char *attachment_id, struct error *error);
