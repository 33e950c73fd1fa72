/* Controls the kernel's RNBD client through sysfs. A device's path on the server is its
 * attachment's ID. No error message holds a kernel session's name, because that name is a
 * credential. */
#pragma once

#include <glob.h>

#include "host/drivers/driver.h"

/* These four are operations of `struct device_driver`. rnbd_find() prefers a device that is open.
 */
int rnbd_require(const struct host_protocol *protocol, struct error *error);
int rnbd_find(const char *device_path, struct session_filter filter, struct device *device,
              struct error *error);
int rnbd_resize(const struct block_device *disk, const char *id, uint64_t bytes,
                struct error *error);
int rnbd_unmap(const struct block_device *disk, bool force, struct error *error);

/* Returns 1 and the device if the disk is mapped with this device path, or 0. */
int rnbd_inspect(const struct block_device *disk, const char *device_path, struct device *device);

bool rnbd_has_sessions(void);
bool rnbd_session_exists(const char *session_name);

/* Gives the directories in sysfs of the session's paths. */
void rnbd_list_paths(const char *session_name, glob_t *found);
bool rnbd_path_is_connected(const char *directory);

#define RNBD_PATH_SIZE 512

struct rnbd_paths {
    unsigned connected_count, lost_count;
    char lost[16][RNBD_PATH_SIZE]; /* directories in sysfs, whose names hold the session's name */
};

void rnbd_find_paths(const char *session_name, struct rnbd_paths *paths);

/* Ends the session's connections, so that their IO fails now and not when the heartbeats time out.
 */
void rnbd_disconnect(const char *session_name);

/* Tries a lost path now, where the kernel would wait 30 s. It takes from a second to a minute. */
int rnbd_reconnect(const char *path);

struct rnbd_session {
    char name[NAME_MAX + 1];
    bool connected; /* on at least one path */
};

/* Looks for a kernel session that was made with any credential of Berth's session `session_id`, and
 * prefers one that is connected. Returns 1 if there is one, or 0. */
int rnbd_find_session(const char *session_id, struct rnbd_session *session, struct error *error);

/* These two return the errno of the server or the kernel if it has a known meaning, and else -EIO.
 */
int rnbd_map(const char *map_device_line, struct error *error);
int rnbd_reopen(const struct device *device, struct error *error);

/* Writes a message for the errno of a failed map, and returns what rnbd_map() would. */
int rnbd_explain(int result, struct error *error);
