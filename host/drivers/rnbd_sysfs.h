/* The kernel's RNBD client, through sysfs. No message holds a session name: it is a credential. */
#pragma once

#include <limits.h>

#include "host/drivers/driver.h"
#include "host/linux/block_device.h"

struct rnbd_device {
    struct block_device disk;
    bool open; /* false while the server is out of reach, or after it refused to reopen */
    char session_name[NAME_MAX + 2];
};

/* Loads the module if need be. */
int rnbd_require_client(struct error *error);

bool rnbd_is_in_session(const struct rnbd_device *device, const char *session_id);

/* Returns 1 and a device that is mapped with this path, an open one if possible, or 0. */
int rnbd_find(const char *device_path, struct session_filter filter, struct rnbd_device *device,
              struct error *error);

/* Returns 1 and the device if that disk is mapped with this path, or 0. */
int rnbd_inspect(const struct block_device *disk, const char *device_path,
                 struct rnbd_device *device);

bool rnbd_session_exists(const char *session_name);

#define RNBD_PATH_SIZE 512

struct rnbd_paths {
    unsigned connected_count, lost_count;
    char lost[16][RNBD_PATH_SIZE]; /* their directories, which hold the session's name */
};

void rnbd_find_paths(const char *session_name, struct rnbd_paths *paths);

/* Ends its connections, so that their IO fails now and not when the heartbeats time out. */
void rnbd_disconnect(const char *session_name);

/* Tries a lost path now, and not in 30 s. It takes at least a second, and up to a minute. */
int rnbd_reconnect(const char *path);

struct rnbd_session {
    char name[NAME_MAX + 1];
    bool connected; /* on at least one path */
};

/* Returns 1 and a kernel session that was made with any credential of this session of Berth's, a
 * connected one if possible, or 0. */
int rnbd_find_session(const char *session_id, struct rnbd_session *session, struct error *error);

/* These return the errno of the server or the kernel where it has a known meaning, else -EIO. */
int rnbd_map(const char *map_device_line, struct error *error);
int rnbd_reopen(const struct rnbd_device *device, struct error *error);

int rnbd_resize(const struct block_device *disk, uint64_t bytes, struct error *error);

/* -EBUSY if a program keeps the device open and `force` is not set. */
int rnbd_unmap(const struct block_device *disk, bool force, struct error *error);

/* Words the errno of a failed map, and returns it as rnbd_map() does. */
int rnbd_explain(int result, struct error *error);

/* Whether the client of a kernel, such as "6.12.9-amd64", can take fused reads. */
bool rnbd_release_takes_fused_reads(const char *release);
bool rnbd_takes_fused_reads(void);
