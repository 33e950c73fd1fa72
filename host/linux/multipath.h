/* The dm-multipath device on top of an attachment's own, which queues IO while that one fails it.
 *
 * It belongs to the attachment, and only borrows the volume's name, so a filesystem that was
 * mounted before a fence never gets a way back to the volume. Its table always has a path: without
 * one, the kernel would take it for a device without a cache, and let flushes succeed. */
#pragma once

#include <sys/types.h>

#include "common/id.h"
#include "host/linux/block_device.h"

/* deploy/host/ has the same prefixes. */
#define MULTIPATH_UUID_PREFIX "BERTH-"
#define MULTIPATH_NAME_PREFIX "berth-"
#define MULTIPATH_LINK_SIZE 64

struct multipath {
    char attachment_id[ID_SIZE];
    char link[MULTIPATH_LINK_SIZE]; /* its stable name; empty once it has been set aside */
    struct block_device disk;
    unsigned minor_number;
    uint64_t bytes; /* 0 until it has been activated */
    dev_t path;
    bool is_path_active, is_queueing, is_suspended;
};

/* Returns 1 and the attachment's stack, or 0. One that only waits for its last close is none. */
int multipath_find(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Returns a descriptor for reading. While that is open, the stack's node cannot come to lead to
 * another volume, as it can once a stack has been removed. -ENOENT if there is none. */
int multipath_open(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Whether the device is the attachment's stack, even one that waits for its last close, or a
 * device-mapper device whose UUID starts and ends like that one's. */
bool multipath_owns(const char *attachment_id, dev_t number);

/* Makes the stack if need be, and prepares it for that path at its present size. Hold its group's
 * lock. An earlier attachment's stack that has the volume's name is set aside. */
int multipath_load(const char *attachment_id, const char *volume_id,
                   const struct block_device *path, struct error *error);

/* Puts what was prepared into effect. It waits for the IO that the path has, so hold no lock. */
int multipath_activate(const char *attachment_id, struct multipath *multipath, struct error *error);

/* Holds new IO back, waits for what the path has, calls `grow_path`, and takes on the path's size.
 * Hold no lock. */
int multipath_grow_drained(const struct multipath *multipath,
                           int (*grow_path)(const struct multipath *, uint64_t bytes,
                                            struct error *),
                           uint64_t bytes, struct error *error);

/* Lets IO go on if whoever held it back has died. It never waits. */
void multipath_resume_abandoned(const struct multipath *multipath);

/* These never wait. Queueing cannot be switched on during an activation, which gives -EAGAIN. */
int multipath_set_queueing(const struct multipath *multipath, bool queues);
int multipath_set_path_active(const struct multipath *multipath, bool is_active);

/* Ends its queueing and takes its name away. Hold its group's lock. */
int multipath_retire(const struct multipath *multipath, struct error *error);

/* -EBUSY if it is open. With `force`, it then goes with its last close. */
int multipath_remove(const struct multipath *multipath, bool force, struct error *error);
