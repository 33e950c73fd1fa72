/* The dm-multipath device on top of an attachment's RNBD, NVMe or NBD device. The device below is
 * its only path. While that path fails IO, the multipath device queues the IO, and so hides an
 * outage from its users.
 *
 * A multipath device belongs to one attachment, and only borrows the volume's name. So a filesystem
 * that was mounted before a fence never gets a way back to the volume. Its table always has a path:
 * without one, the kernel would take it for a device without a cache, and let flushes succeed. */
#pragma once

#include <sys/types.h>

#include "common/id.h"
#include "host/linux/block_device.h"

/* The files in deploy/host/ use the same prefixes. */
#define MULTIPATH_UUID_PREFIX "BERTH-"
#define MULTIPATH_NAME_PREFIX "berth-"
#define MULTIPATH_LINK_SIZE 64

/* dm-multipath's queue_mode, which has to suit the driver of the path. */
enum multipath_mode {
    MULTIPATH_BIO,
    MULTIPATH_BIO_UNMERGED, /* also calls block_device_forbid_merges() on the path */
    MULTIPATH_REQUEST,
};

struct multipath {
    char attachment_id[ID_SIZE];
    char link[MULTIPATH_LINK_SIZE]; /* its stable name in /dev; empty once it has been retired */
    struct block_device disk;
    unsigned minor_number;
    uint64_t bytes; /* 0 until it has been activated */
    dev_t path;
    bool is_path_active, is_queueing, is_suspended;
};

/* Returns 1 and the attachment's multipath device, or 0. A device that has been removed by force,
 * and only waits for its last close, does not count. */
int multipath_find(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Whether the attachment has a NOTE_MULTIPATH, and so has or is to get a multipath device. */
bool multipath_is_wanted(const char *attachment_id);

/* Like multipath_find(), but returns 0 without asking the kernel if no device is wanted. */
int multipath_find_if_wanted(const char *attachment_id, struct multipath *multipath,
                             struct error *error);

/* Returns a descriptor for reading, or -ENOENT if there is no device. Once a device has been
 * removed, its node in /dev can be reused for another volume; an open descriptor prevents that. */
int multipath_open(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Whether the device with this number is the attachment's multipath device, even one that waits for
 * its last close, or another device-mapper device whose UUID has Berth's prefix and ends with that
 * ID. */
bool multipath_owns(const char *attachment_id, dev_t number);

/* Creates the device if need be, and loads an inactive table for `path` at its present size. If the
 * device of an earlier attachment has the volume's name, that device is retired. Hold the group's
 * lock. */
int multipath_load(const char *attachment_id, const char *volume_id,
                   const struct block_device *path, enum multipath_mode mode, struct error *error);

/* Puts the loaded table into effect. It waits for the IO in flight on the path, so hold no lock. */
int multipath_activate(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Suspends the device, which waits for the IO in flight, calls `grow_path`, and resumes with the
 * path's new size. Hold no lock. */
int multipath_grow_drained(const struct multipath *multipath, enum multipath_mode mode,
                           int (*grow_path)(const struct multipath *, uint64_t bytes,
                                            struct error *),
                           uint64_t bytes, struct error *error);

/* Resumes the device if the process that suspended it has died. It never waits. */
void multipath_resume_abandoned(const struct multipath *multipath);

/* These two never wait. Switching queueing on during an activation gives -EAGAIN. */
int multipath_set_queueing(const struct multipath *multipath, bool queues);
int multipath_set_path_active(const struct multipath *multipath, bool is_active);

/* Stops the device's queueing, and frees the volume's name by renaming it. Hold the group's lock.
 */
int multipath_retire(const struct multipath *multipath, struct error *error);

/* -EBUSY if the device is open. With `force`, an open device is removed at its last close. */
int multipath_remove(const struct multipath *multipath, bool force, struct error *error);
