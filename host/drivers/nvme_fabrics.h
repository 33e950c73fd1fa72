/* Controls the kernel's NVMe host through /dev/nvme-fabrics and sysfs. Each of Berth's sessions is
 * a subsystem, with a controller for each network path. No error message holds a subsystem's name
 * or a secret. */
#pragma once

#include <glob.h>

#include "host/drivers/driver.h"
#include "host/drivers/nvme_features.h"

#define NVME_CORE_MODULE "/sys/module/nvme_core"
#define NVME_MULTIPATH_IS_OFF "NVMe's native multipath is off, so a volume gets only one path"
#define NVME_MULTIPATH_REMEDY                                                                      \
    "boot with nvme_core.multipath=Y, on a kernel with CONFIG_NVME_MULTIPATH"

/* Loads the module of the protocol's transport if need be. */
int nvme_require(const struct host_protocol *protocol, struct error *error);

/* Without native multipath, each controller would give a block device of its own. The answer is
 * valid only once the module is loaded. */
bool nvme_has_native_multipath(void);

/* Both return whether `device` is a namespace of that attachment. Its `session` is the session's
 * ID. */
bool nvme_find(const char *attachment_id, struct session_filter filter, struct device *device);
bool nvme_inspect(const struct block_device *disk, const char *attachment_id,
                  struct device *device);

/* Gives directories in sysfs. Those that have a file `state` are the device's controllers. */
void nvme_list_controllers(const struct device *device, glob_t *found);

struct nvme_paths {
    unsigned count, live_count;
};

struct nvme_paths nvme_count_paths(const struct device *device);
struct nvme_paths nvme_count_session_paths(const char *session_id);

/* Calls block_device_forbid_merges() for every namespace and path of the device's subsystem, which
 * can wait for their IO. Returns whether the device has appeared on each path that is connected. */
bool nvme_forbid_merges(const struct device *device);

struct nvme_connection {
    const struct host_protocol *protocol;
    const char *address;
    int port;
    bool requires_tls; /* the listener does; otherwise TLS is used if `tls_state` allows it */
    const char *subsystem_nqn, *host_nqn;
    const char *host_id, *host_secret, *controller_secret; /* each may be NULL */
    const char *tls_identity, *tls_psk;                    /* NULL over RDMA */
    enum nvme_tls_state tls_state;                         /* 0 over RDMA */
    struct traffic_class traffic_class;
    /* IO fails soon in an outage, so that dm-multipath decides how long it waits. */
    bool fails_fast;
};

/* Also succeeds if that controller exists already. */
int nvme_connect(const struct nvme_connection *connection, struct error *error);

/* Gives the session's controllers the connection's secrets, with which they authenticate again at
 * once. Unless the connection `fails_fast`, it also makes their IO wait out an outage. */
int nvme_update(const char *session_id, const struct nvme_connection *connection,
                struct error *error);

/* Whether a controller of the session was given its TLS key by serial number, as nvme-cli does. It
 * can never reconnect with another. */
bool nvme_has_fixed_key(const char *session_id);

/* Installs the connection's TLS key, for all later connects and reconnects of the session.
 * Controllers that use an older one reconnect now, since the node refuses the older key only once
 * it has seen the new one. Returns 1 if they cannot, and so keep their connections. */
int nvme_update_key(const char *session_id, const struct nvme_connection *connection,
                    struct error *error);

/* Removes the session's TLS key, unless the session has a controller. */
int nvme_remove_unused_key(const char *session_id, struct error *error);

/* Has the kernel look for new and grown namespaces, in case it has missed the node's notice. */
void nvme_rescan(const char *session_id);

/* Removes the session's controllers, namespaces and TLS key, even if they are in use. It can block
 * for long if the node is dead. */
int nvme_disconnect(const char *session_id, struct error *error);

/* The same, unless the session has a namespace of another attachment. */
int nvme_disconnect_if_last(const char *session_id, const char *attachment_id, struct error *error);
