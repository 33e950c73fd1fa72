/* The kernel drivers that turn an attachment into a block device, and the protocols that each one
 * speaks. All that differs between them is in two tables, in driver.c. Code outside this folder
 * calls a driver's operations and reads its capabilities, and never asks which driver it has. */
#pragma once

#include <limits.h>

#include "host/drivers/mapping_request.h"
#include "host/linux/multipath.h"
#include "model/protocol.h"

#define DEFAULT_PROTOCOL "rnbd"

struct path_recovery;

/* A block device that a driver has made for an attachment. */
struct device {
    const struct device_driver *driver; /* set by device_find() and device_under_multipath() */
    struct block_device disk;
    /* A text that contains the ID of the device's session, unless the driver `hides_session`. Never
     * log it: for RNBD it is the kernel's session name, which is a credential. */
    char session[NAME_MAX + 2];
    bool is_closed; /* the node does not have it open: it is unreachable, or refused to reopen it */
};

/* Chooses among an attachment's devices by session ID. After a handover, which moves a volume to
 * another node in a failover or a drain, an attachment can have devices of both its old and its new
 * session. Each field may be NULL. */
struct session_filter {
    const char *in_session, *not_in_session;
};

/* `id` is always an attachment's. Operations are required unless they are marked optional. */
struct device_driver {
    /* The member of an attachment's JSON that says how to connect with this driver. */
    const char *details_key;
    /* Its attachments may have a name in place of a host, for clients such as qemu. */
    bool works_without_host;
    /* A new session heeds the request's `fused_reads`. */
    bool fuses_reads;
    /* The request's traffic class becomes the default of the whole machine. */
    bool sets_default_traffic_class;
    /* The lock group of all its attachments, or NULL if each session is a group. */
    const char *lock_group;
    /* The kernel does not tell which session a device belongs to, so `find` ignores its filter. */
    bool hides_session;
    /* `find` may still return a device after `unmap`. An attachment then has only one device. */
    bool lingers_after_unmap;
    /* A multipath device has to be drained while the device under it is resized. */
    bool resize_needs_drain;
    /* A device that has lost its connection never gets it back, and has to be replaced. */
    bool cannot_reconnect;
    /* Outages that are less than this far apart count as one against --queue-limit. */
    unsigned outage_gap_ms;
    enum multipath_mode multipath_mode;
    const struct path_operations *paths; /* see paths.h */

    /* Whether the API's answer has all that the other operations read from it. */
    bool (*has_details)(const struct attachment *attachment);
    /* Passes `print` each line that a user needs to connect by hand, and warns of any catch. */
    void (*describe)(const struct mapping_request *request, const struct attachment *attachment,
                     void (*print)(const char *line));
    /* Fails unless this kernel can use the protocol. It loads modules if need be. */
    int (*require)(const struct host_protocol *protocol, struct error *error);

    /* Returns 1 and a device of the attachment, or 0. It has to fail if it cannot tell, because 0
     * lets the caller detach. It is called for attachments of other drivers too. */
    int (*find)(const char *id, struct session_filter filter, struct device *device,
                struct error *error);
    /* Whether this disk is the driver's and the attachment's. If so, it fills in `device`. */
    bool (*inspect)(const struct block_device *disk, const char *id, struct device *device);
    /* False if the device is known to have no connection to its node. */
    bool (*is_connected)(const struct device *device);

    /* The next four run under the lock of the attachment's group. With `resize_needs_drain`,
     * `resize` may instead run while the multipath device is suspended. */

    /* Finds, revives or makes the attachment's device. It may fetch the attachment anew. */
    int (*map)(const struct mapping_request *request, struct attachment *attachment,
               struct block_device *disk, struct client_error *error);
    int (*resize)(const struct block_device *disk, const char *id, uint64_t bytes,
                  struct error *error);
    /* -EBUSY if a program has the device open and `force` is not set. */
    int (*unmap)(const struct block_device *disk, bool force, struct error *error);
    /* Optional. Frees what is left after the last `unmap`. It is called for attachments of other
     * drivers too. */
    int (*release)(const char *id, struct error *error);

    /* The next two are optional, run without a lock, and are called for attachments of other
     * drivers too. */

    /* After a detach, waits until the kernel has removed the device. */
    void (*await_removal)(const char *id);
    /* After a handover, removes the devices of all sessions but this one. */
    int (*drop_superseded)(const char *id, const char *session_id, struct error *error);

    /* Optional. How many network paths the device should have. The agent calls `map` again from
     * time to time while `recover` counts fewer. */
    unsigned (*count_wanted_paths)(const struct attachment *attachment);

    /* The agent's main thread calls the rest, so they must not block. */

    /* Called on each tick for the device under a multipath device. It works on getting a lost
     * connection back, and returns what `is_connected` would. A superseded device leads to a node
     * that no longer serves the volume, and must not be put back into use. */
    bool (*recover)(struct path_recovery *recovery, const struct multipath *multipath,
                    const struct device *device, bool is_superseded);
    /* Optional. Called once on each tick, for work that concerns no single device. It passes
     * `on_loss` each disk that the kernel reports as disconnected, and returns false if it may have
     * missed a report. */
    bool (*tick)(void (*on_loss)(void *context, const struct block_device *disk), void *context);
    /* Optional. Called in place of `tick` while another process does the agent's work. */
    void (*stand_by)(void);
};

struct host_protocol {
    const char *name; /* as in the API */
    const struct device_driver *driver;
    const char *module; /* as in /sys/module */
    /* For a driver with several protocols: the transport's name in the kernel, and in messages. */
    const char *transport, *transport_title;
    bool is_over_tcp;
};

extern const struct host_protocol host_protocols[PROTOCOL_COUNT];

extern const struct device_driver nbd_driver, nvme_driver, rnbd_driver;
extern const struct device_driver *const device_drivers[]; /* ends with NULL */

// NOLINTBEGIN(bugprone-macro-parentheses): `driver` is declared here
#define for_each_driver(driver)                                                                    \
    for (const struct device_driver *const *driver##_place = device_drivers, *driver;              \
         (driver = *driver##_place); driver##_place++)
// NOLINTEND(bugprone-macro-parentheses)

/* A NULL name means DEFAULT_PROTOCOL. Returns NULL for an unknown one, as a newer API may send. */
const struct host_protocol *protocol_named(const char *name);

/* Whether the name leaves the choice to the API. It may be NULL. */
bool protocol_is_auto(const char *name);

/* As protocol_named(), but an unknown name gives -EINVAL. */
int protocol_require(const char *name, const struct host_protocol **protocol,
                     struct client_error *error);

enum {
    PROTOCOL_LIST_SIZE = 128
};

/* Writes the names of all protocols, as in "a, b and c", and returns `text`. */
const char *protocol_list(char text[PROTOCOL_LIST_SIZE], const char *separator,
                          const char *last_separator);

/* Takes an attachment's JSON. Returns NULL if its protocol is unknown. */
const struct device_driver *driver_of(const json_t *attachment);

/* Asks each driver in turn. Returns 1 and a device of the attachment, or 0. */
int device_find(const char *id, struct session_filter filter, struct device *device,
                struct error *error);

/* Gives the device that is the multipath device's path. False if that no longer exists. */
bool device_under_multipath(const struct multipath *multipath, struct device *device);

bool device_passes(const struct device *device, struct session_filter filter);
