#include "host/linux/multipath.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "host/linux/dm.h"
#include "host/linux/modprobe.h"
#include "host/linux/run_state.h"
#include "host/linux/sysfs.h"

#define LINK_DIRECTORY "/dev/disk/by-id"

struct uuid {
    char text[sizeof(MULTIPATH_UUID_PREFIX) + ID_SIZE];
};

static struct uuid uuid_of(const char *attachment_id)
{
    struct uuid uuid;

    snprintf(uuid.text, sizeof(uuid.text), MULTIPATH_UUID_PREFIX "%s", attachment_id);
    return uuid;
}

static int explain(int result, const char *action, struct error *error)
{
    return result < 0 ? error_set(error, -EIO, "cannot %s the dm-multipath device: %s; see dmesg",
                                  action, strerror(-result))
                      : result;
}

/* In the status line, the path's MAJOR:MINOR is the only word with a colon, and the path's state
 * follows it. */
static void read_path(const char *status, struct multipath *multipath)
{
    const char *word = strchr(status, ':');
    char *rest;

    if (!word)
        return;
    while (word > status && word[-1] != ' ')
        word--;
    unsigned major_number = strtoul(word, &rest, 10);
    multipath->path = makedev(major_number, strtoul(rest + 1, &rest, 10));
    multipath->is_path_active = strncmp(rest, " A", 2) == 0;
}

static void describe(const struct dm_call *status, const struct dm_call *table,
                     struct multipath *multipath)
{
    const char *name = status->header.name;

    *multipath =
        (struct multipath){.minor_number = minor(status->header.dev),
                           .bytes = status->target.spec.length * BLOCK_DEVICE_SECTOR_BYTES,
                           .is_queueing = strstr(table->target.parameters, "queue_if_no_path"),
                           .is_suspended = status->header.flags & DM_SUSPEND_FLAG};
    snprintf(multipath->attachment_id, ID_SIZE, "%.*s", ID_SIZE - 1,
             status->header.uuid + strlen(MULTIPATH_UUID_PREFIX));
    if (id_is_valid(name + strlen(MULTIPATH_NAME_PREFIX), "vol"))
        snprintf(multipath->link, sizeof(multipath->link), LINK_DIRECTORY "/%.40s", name);
    block_device_init_dm(&multipath->disk, multipath->minor_number);
    read_path(status->target.parameters, multipath);
}

int multipath_find(const char *attachment_id, struct multipath *multipath, struct error *error)
{
    struct dm_call status, table;

    dm_prepare(&status, uuid_of(attachment_id).text, DM_NOFLUSH_FLAG);
    dm_prepare(&table, uuid_of(attachment_id).text, DM_STATUS_TABLE_FLAG);
    int r = dm_run(&status, DM_TABLE_STATUS) ?: dm_run(&table, DM_TABLE_STATUS);
    if (r == -ENXIO || (r == 0 && status.header.flags & DM_DEFERRED_REMOVE))
        return 0;
    if (r < 0)
        return explain(r, "look for", error);
    describe(&status, &table, multipath);
    return 1;
}

bool multipath_is_wanted(const char *attachment_id)
{
    return run_state_has(NOTE_MULTIPATH, attachment_id, NULL);
}

int multipath_find_if_wanted(const char *attachment_id, struct multipath *multipath,
                             struct error *error)
{
    return multipath_is_wanted(attachment_id) ? multipath_find(attachment_id, multipath, error) : 0;
}

bool multipath_owns(const char *attachment_id, dev_t number)
{
    char uuid[DM_UUID_LEN + 1];
    struct block_device disk;

    return block_device_init_by_number(&disk, number) == 0 &&
           sysfs_read(disk.sysfs, "dm/uuid", uuid, sizeof(uuid)) == 0 &&
           strncmp(uuid, MULTIPATH_UUID_PREFIX, strlen(MULTIPATH_UUID_PREFIX)) == 0 &&
           strcmp(strrchr(uuid, '-') + 1, attachment_id) == 0;
}

int multipath_open(const char *attachment_id, struct multipath *multipath, struct error *error)
{
    struct stat status;
    int r = multipath_find(attachment_id, multipath, error);

    if (r < 0)
        return r;
    if (r == 0 || !*multipath->link)
        return error_set(error, -ENOENT, "it has been detached from this host");
    AUTO(close_fd) int fd = open(multipath->disk.node, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot open %s: %m", multipath->disk.node);
    if (!multipath_owns(attachment_id, status.st_rdev))
        return error_set(error, -EIO, "%s leads to another disk", multipath->disk.node);
    return move_fd(&fd);
}

/* A host has only one attachment of a volume at a time. So a device that still has the volume's
 * name belongs to an attachment that has been detached, and can be retired. */
static int free_name(const char *name, struct error *error)
{
    struct dm_call call;
    struct multipath earlier;

    dm_prepare(&call, NULL, 0);
    snprintf(call.header.name, sizeof(call.header.name), "%s", name);
    if (dm_run(&call, DM_DEV_STATUS) < 0 ||
        strncmp(call.header.uuid, MULTIPATH_UUID_PREFIX, strlen(MULTIPATH_UUID_PREFIX)) != 0)
        return 0;
    int r = multipath_find(call.header.uuid + strlen(MULTIPATH_UUID_PREFIX), &earlier, error);
    return r > 0 ? multipath_retire(&earlier, error) : r;
}

static int create(const char *attachment_id, const char *volume_id, struct error *error)
{
    struct dm_call call;

    modprobe("dm-multipath", "/sys/module/dm_multipath");
    modprobe("dm-round-robin", "/sys/module/dm_round_robin");
    dm_prepare(&call, uuid_of(attachment_id).text, 0);
    snprintf(call.header.name, sizeof(call.header.name), MULTIPATH_NAME_PREFIX "%s", volume_id);
    return free_name(call.header.name, error)
               ?: explain(dm_run(&call, DM_DEV_CREATE), "make", error);
}

/* A new table always queues IO without a path. The agent switches that off when it has a reason
 * to. */
static int load_table(const char *attachment_id, const struct block_device *path,
                      enum multipath_mode mode, dev_t number, uint64_t bytes)
{
    struct dm_call call;

    if (mode == MULTIPATH_BIO_UNMERGED)
        block_device_forbid_merges(path->sysfs);
    dm_prepare(&call, uuid_of(attachment_id).text,
               block_device_is_read_only(path) ? DM_READONLY_FLAG : 0);
    dm_add_target(&call, "multipath", bytes,
                  "3 queue_if_no_path queue_mode %s 0 1 1 round-robin 0 1 1 %u:%u 1",
                  mode == MULTIPATH_REQUEST ? "mq" : "bio", major(number), minor(number));
    return dm_run(&call, DM_TABLE_LOAD);
}

int multipath_load(const char *attachment_id, const char *volume_id,
                   const struct block_device *path, enum multipath_mode mode, struct error *error)
{
    struct multipath multipath = {0};
    uint64_t bytes = 0;
    dev_t number = 0;
    int r = block_device_size(path, &bytes, error) ?: block_device_number(path, &number, error);

    if (r == 0)
        r = multipath_find(attachment_id, &multipath, error);
    if (r > 0 && !*multipath.link)
        return error_set(error, -EBUSY, "its dm-multipath device is being removed");
    if (r == 0)
        r = create(attachment_id, volume_id, error);
    if (r < 0 || (multipath.path == number && multipath.bytes >= bytes))
        return MIN(r, 0);
    r = load_table(attachment_id, path, mode, number, bytes);
    if (r == -EBUSY)
        return error_set(error, r, "%s is mounted or claimed by something else", path->node);
    return explain(r, "set up", error);
}

/* udev makes the same link, but later, and not every host runs udev. */
static int make_link(const struct multipath *multipath, struct error *error)
{
    char target[64], temporary[MULTIPATH_LINK_SIZE + 32];
    int r = make_directories(LINK_DIRECTORY, 0755);

    snprintf(target, sizeof(target), "../../%s", basename(multipath->disk.node));
    snprintf(temporary, sizeof(temporary), "%s.%d", multipath->link, gettid());
    if (r == 0 && (symlink(target, temporary) < 0 || rename(temporary, multipath->link) < 0))
        r = -errno;
    return r < 0 ? error_set(error, -EIO, "cannot make %s: %s", multipath->link, strerror(-r)) : 0;
}

static int set_suspended(const struct multipath *multipath, bool is_suspended)
{
    struct dm_call call;

    dm_prepare(&call, uuid_of(multipath->attachment_id).text,
               DM_NOFLUSH_FLAG | DM_SKIP_LOCKFS_FLAG | (is_suspended ? DM_SUSPEND_FLAG : 0));
    return dm_run(&call, DM_DEV_SUSPEND);
}

/* Hold the table's lock. A new table queues, so queueing is switched off again if the device has
 * been retired or removed meanwhile. */
static int resume_with_new_table(const struct multipath *multipath, struct error *error)
{
    struct error ignored;
    struct multipath now;
    int r = explain(set_suspended(multipath, false), "activate", error);
    int found = multipath_find(multipath->attachment_id, &now, &ignored);

    if (found == 0 || (found > 0 && !*now.link))
        multipath_set_queueing(multipath, false);
    return r;
}

static int swap_table(const struct multipath *multipath, struct error *error)
{
    AUTO(close_fd) int lock = run_state_lock_table(multipath->minor_number, true);

    return lock < 0 ? explain(lock, "lock", error) : resume_with_new_table(multipath, error);
}

static int load_grown(const struct multipath *multipath, enum multipath_mode mode,
                      struct error *error)
{
    struct block_device path;
    uint64_t bytes = 0;
    int r = explain(block_device_init_by_number(&path, multipath->path), "inspect", error)
                ?: block_device_size(&path, &bytes, error);

    return r < 0
               ? r
               : explain(load_table(multipath->attachment_id, &path, mode, multipath->path, bytes),
                         "grow", error);
}

int multipath_grow_drained(const struct multipath *multipath, enum multipath_mode mode,
                           int (*grow_path)(const struct multipath *, uint64_t bytes,
                                            struct error *),
                           uint64_t bytes, struct error *error)
{
    AUTO(close_fd) int lock = run_state_lock_table(multipath->minor_number, true);
    struct error ignored;
    struct multipath now;
    int r = explain(lock < 0 ? lock : set_suspended(multipath, true), "suspend", error);

    if (r < 0)
        return r;
    r = multipath_find(multipath->attachment_id, &now, error);
    if (r > 0 && now.bytes < bytes)
        r = grow_path(&now, bytes, error) ?: load_grown(&now, mode, error);
    int resumed = resume_with_new_table(multipath, r < 0 ? &ignored : error);
    return r < 0 ? r : resumed;
}

void multipath_resume_abandoned(const struct multipath *multipath)
{
    AUTO(close_fd) int lock = run_state_lock_table(multipath->minor_number, false);
    struct error ignored;
    struct multipath now;

    /* Check again under the lock. If the device has been resumed meanwhile, it may have a new table
     * loaded, and another resume would wait for its IO. */
    if (lock >= 0 && multipath_find(multipath->attachment_id, &now, &ignored) > 0 &&
        now.is_suspended)
        set_suspended(multipath, false);
}

int multipath_activate(const char *attachment_id, struct multipath *multipath, struct error *error)
{
    int r = multipath_find(attachment_id, multipath, error);

    if (r > 0)
        r = swap_table(multipath, error) ?: multipath_find(attachment_id, multipath, error);
    if (r == 0 || (r > 0 && !*multipath->link))
        return error_set(error, -ENOENT, "it has been unmapped meanwhile");
    if (r > 0)
        r = block_device_wait_for_node(&multipath->disk, error);
    return r < 0 ? r : make_link(multipath, error);
}

/* To swap the table of a device in bio mode, the kernel switches queueing off and waits for all IO
 * to complete. If queueing were switched on again meanwhile, that IO would stay queued, and the
 * swap would never end. The table's lock prevents this. */
int multipath_set_queueing(const struct multipath *multipath, bool queues)
{
    if (!queues)
        return dm_send(uuid_of(multipath->attachment_id).text, "fail_if_no_path");
    AUTO(close_fd) int lock = run_state_lock_table(multipath->minor_number, false);
    return lock < 0 ? lock : dm_send(uuid_of(multipath->attachment_id).text, "queue_if_no_path");
}

int multipath_set_path_active(const struct multipath *multipath, bool is_active)
{
    char message[64];

    snprintf(message, sizeof(message), "%s %u:%u", is_active ? "reinstate_path" : "fail_path",
             major(multipath->path), minor(multipath->path));
    return dm_send(uuid_of(multipath->attachment_id).text, message);
}

int multipath_retire(const struct multipath *multipath, struct error *error)
{
    struct dm_call call;
    int r = 0;

    /* The rename ioctl finds a device only by its name, and not by its UUID. */
    dm_prepare(&call, NULL, 0);
    snprintf(call.header.name, sizeof(call.header.name), "%s", basename(multipath->link));
    snprintf(call.new_name, sizeof(call.new_name), MULTIPATH_NAME_PREFIX "gone-%s",
             multipath->attachment_id);
    if (*multipath->link) {
        unlink(multipath->link);
        r = dm_run(&call, DM_DEV_RENAME);
    }
    if (r == 0 && multipath->bytes)
        r = multipath_set_queueing(multipath, false);
    return explain(r, "set aside", error);
}

int multipath_remove(const struct multipath *multipath, bool force, struct error *error)
{
    struct dm_call call;

    dm_prepare(&call, uuid_of(multipath->attachment_id).text, force ? DM_DEFERRED_REMOVE : 0);
    int r = dm_run(&call, DM_DEV_REMOVE);
    if (r == -EBUSY)
        return block_device_explain_open(&multipath->disk, error);
    if (r == 0 && *multipath->link)
        unlink(multipath->link);
    return explain(r, "remove", error);
}
