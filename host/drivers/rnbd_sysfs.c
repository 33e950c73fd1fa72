#include "host/drivers/rnbd_sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "host/linux/modprobe.h"
#include "host/linux/sysfs.h"

#define CONTROL_DIRECTORY "/sys/class/rnbd-client/ctl"
#define SESSION_DIRECTORY "/sys/class/rtrs-client"

static const struct {
    int number;
    const char *meaning;
} refusals[] = {
    {EACCES, "the storage node does not accept the credential"},
    {EKEYEXPIRED, "the credential expired before it was used; map again to get a new one"},
    {EKEYREVOKED, "the credential was revoked or replaced"},
    {EKEYREJECTED, "the credential has already been used by another client; two machines may be "
                   "using the same host name"},
    {ENOENT, "the storage node does not know the attachment; it may have been detached"},
    {EROFS, "the attachment is read-only"},
    {EDQUOT, "the tenant has used up a quota"},
    {EAGAIN, "too many other clients are connecting to the storage node; try again"},
    {EMLINK, "the session already has as many paths as the storage node allows"},
    {EREMOTEIO, "the volume has failed on the storage node; see the log of berth-blockd"},
    {ENOMEM, "the storage node could not pin memory for the session, or this host has none left; "
             "see the memlock limit and the log of berth-blockd"},
    {ECONNRESET, "nothing listens at the storage node's RDMA address, or it hung up; see the log "
                 "of berth-blockd"},
    {ECONNABORTED, "this host's session has lost all paths to the storage node; the kernel tries "
                   "to reconnect about every 30 s"},
    {EHOSTUNREACH, "there is no RDMA route to the storage node; check `rdma link` and `ip route`"},
    {ETIMEDOUT, "the storage node does not answer over RDMA"},
    {ENODEV, "this host has no RDMA device that leads to the storage node; check `rdma link`"},
    {EEXIST, "another program has just mapped the attachment on this host"},
};

int rnbd_explain(int result, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        if (refusals[i].number == -result)
            return error_set(error, result, "%s (%s)", refusals[i].meaning,
                             strerrorname_np(-result));
    }
    return error_set(error, -EIO, "the kernel's RNBD client says \"%s\"; see dmesg",
                     strerror(-result));
}

int rnbd_require(UNUSED const struct host_protocol *protocol, struct error *error)
{
    if (modprobe("rnbd-client", CONTROL_DIRECTORY "/map_device"))
        return 0;
    return error_set(error, -ENODEV,
                     "the kernel's RNBD client is not loaded, and `modprobe "
                     "rnbd-client` failed; run it as root, or get CONFIG_BLK_DEV_RNBD_CLIENT (on "
                     "Debian, from berth-rnbd-dkms), or use another protocol, such as nvme-tcp");
}

int rnbd_inspect(const struct block_device *disk, const char *device_path, struct device *device)
{
    char path[NAME_MAX + 2], state[16];
    const char *directory = disk->sysfs;

    *device = (struct device){.disk = *disk};
    int r = sysfs_read(directory, "rnbd/mapping_path", path, sizeof(path));
    if (r == 0 && strcmp(path, device_path) != 0)
        return 0;
    if (r == 0)
        r = sysfs_read(directory, "rnbd/state", state, sizeof(state));
    if (r == 0)
        r = sysfs_read(directory, "rnbd/session", device->session, sizeof(device->session));
    if (r < 0)
        return r == -ENOENT || r == -ENODEV ? 0 : r; /* it is being unmapped */
    device->is_closed = strcmp(state, "open") != 0;
    return 1;
}

static int search(DIR *disks, const char *device_path, struct session_filter filter,
                  struct device *device)
{
    int found = 0;

    for (const struct dirent *entry; (entry = readdir(disks));) {
        struct device candidate;
        struct block_device disk;
        if (strncmp(entry->d_name, "rnbd", strlen("rnbd")) != 0)
            continue;
        block_device_init(&disk, entry->d_name);
        int r = rnbd_inspect(&disk, device_path, &candidate);
        if (r < 0)
            return r;
        if (r > 0 && device_passes(&candidate, filter) && (!found || !candidate.is_closed)) {
            *device = candidate;
            found = 1;
        }
    }
    return found;
}

int rnbd_find(const char *device_path, struct session_filter filter, struct device *device,
              struct error *error)
{
    DIR *disks = opendir(BLOCK_DEVICE_DIRECTORY);
    int r = disks ? search(disks, device_path, filter, device) : -errno;

    if (disks)
        closedir(disks);
    /* Not knowing is a failure, since "not mapped" lets the caller fence the attachment. */
    if (r < 0)
        return error_set(error, -EIO,
                         "cannot tell from " BLOCK_DEVICE_DIRECTORY " what is mapped here: %s",
                         strerror(-r));
    return r;
}

bool rnbd_has_sessions(void)
{
    AUTO(globfree) glob_t sessions = {0};

    return glob(SESSION_DIRECTORY "/*", 0, NULL, &sessions) == 0;
}

bool rnbd_session_exists(const char *session_name)
{
    char path[PATH_MAX];

    return path_join(path, SESSION_DIRECTORY, session_name) == 0 && access(path, F_OK) == 0;
}

bool rnbd_path_is_connected(const char *directory)
{
    char state[16];

    return sysfs_read(directory, "state", state, sizeof(state)) == 0 &&
           strcmp(state, "connected") == 0;
}

void rnbd_list_paths(const char *session_name, glob_t *found)
{
    char pattern[PATH_MAX];

    snprintf(pattern, sizeof(pattern), SESSION_DIRECTORY "/%s/paths/*", session_name);
    glob(pattern, 0, NULL, found);
}

static void *disconnect(void *path)
{
    sysfs_write(path, "disconnect", "1");
    free(path);
    return NULL;
}

/* The path's IO fails at once, but the write to sysfs waits up to 30 s for a frozen node to
 * acknowledge. Nothing needs its result, so the thread is detached. */
static void disconnect_in_background(const char *path)
{
    char *copy = strdup(path);
    pthread_t thread;

    if (copy && pthread_create(&thread, NULL, disconnect, copy) == 0)
        pthread_detach(thread);
    else
        free(copy);
}

/* A path that is lost already has no IO left to fail. */
void rnbd_disconnect(const char *session_name)
{
    AUTO(globfree) glob_t found = {0};

    rnbd_list_paths(session_name, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (rnbd_path_is_connected(found.gl_pathv[i]))
            disconnect_in_background(found.gl_pathv[i]);
    }
}

void rnbd_find_paths(const char *session_name, struct rnbd_paths *paths)
{
    AUTO(globfree) glob_t found = {0};

    paths->connected_count = paths->lost_count = 0;
    rnbd_list_paths(session_name, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (rnbd_path_is_connected(found.gl_pathv[i]))
            paths->connected_count++;
        else if (paths->lost_count < ARRAY_COUNT(paths->lost))
            snprintf(paths->lost[paths->lost_count++], RNBD_PATH_SIZE, "%s", found.gl_pathv[i]);
    }
}

/* A path that has come back by itself is left alone, since a reconnect would first take it down. */
int rnbd_reconnect(const char *path)
{
    return rnbd_path_is_connected(path) ? 0 : sysfs_write(path, "reconnect", "1");
}

int rnbd_find_session(const char *session_id, struct rnbd_session *session, struct error *error)
{
    DIR *sessions = opendir(SESSION_DIRECTORY);
    struct rnbd_session found = {0};
    struct rnbd_paths paths;

    if (!sessions)
        return error_set(error, -EIO,
                         "cannot tell from " SESSION_DIRECTORY " what is connected here: %m");
    for (const struct dirent *entry; !found.connected && (entry = readdir(sessions));) {
        if (!strstr(entry->d_name, session_id))
            continue;
        snprintf(found.name, sizeof(found.name), "%s", entry->d_name);
        rnbd_find_paths(found.name, &paths);
        found.connected = paths.connected_count > 0;
    }
    closedir(sessions);
    *session = found;
    return *found.name != '\0';
}

int rnbd_map(const char *map_device_line, struct error *error)
{
    /* Check this separately, so that an EACCES or EROFS of this host is not taken for the server's
     * answer. */
    if (faccessat(AT_FDCWD, CONTROL_DIRECTORY "/map_device", W_OK, AT_EACCESS) < 0)
        return error_set(error, -EPERM, "cannot write to " CONTROL_DIRECTORY "/map_device: %m");

    int r = sysfs_write(CONTROL_DIRECTORY, "map_device", map_device_line);
    return r < 0 ? rnbd_explain(r, error) : 0;
}

int rnbd_reopen(const struct device *device, struct error *error)
{
    int r = sysfs_write(device->disk.sysfs, "rnbd/remap_device", "1");

    return r < 0 && r != -EALREADY ? rnbd_explain(r, error) : 0;
}

int rnbd_resize(const struct block_device *disk, UNUSED const char *id, uint64_t bytes,
                struct error *error)
{
    char sectors[32];

    snprintf(sectors, sizeof(sectors), "%" PRIu64, bytes / BLOCK_DEVICE_SECTOR_BYTES);
    int r = sysfs_write(disk->sysfs, "rnbd/resize", sectors);
    if (r == -ENOENT)
        return error_set(error, -EAGAIN, "%s is closed; it takes the new size when it reconnects",
                         disk->node);
    return r < 0 ? error_set(error, -EIO, "cannot resize %s: %s", disk->node, strerror(-r)) : 0;
}

int rnbd_unmap(const struct block_device *disk, bool force, struct error *error)
{
    int r = sysfs_write(disk->sysfs, "rnbd/unmap_device", force ? "force" : "normal");

    if (r == -EBUSY)
        return block_device_explain_open(disk, error);
    return r < 0 ? error_set(error, -EIO, "cannot unmap %s: %s", disk->node, strerror(-r)) : 0;
}
