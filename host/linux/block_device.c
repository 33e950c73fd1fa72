#include "host/linux/block_device.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/fs.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/retry.h"
#include "common/units.h"
#include "host/linux/sysfs.h"

enum {
    NODE_WAIT_SECONDS = 10,
    NODE_POLL_MS = 20,
};

void block_device_init(struct block_device *disk, const char *name)
{
    snprintf(disk->node, sizeof(disk->node), "/dev/%.32s", name);
    snprintf(disk->sysfs, sizeof(disk->sysfs), BLOCK_DEVICE_DIRECTORY "/%.32s", name);
}

void block_device_init_dm(struct block_device *disk, unsigned minor_number)
{
    char name[16];

    snprintf(name, sizeof(name), "dm-%u", minor_number);
    block_device_init(disk, name);
}

int block_device_init_by_number(struct block_device *disk, dev_t number)
{
    char link[48], target[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(number), minor(number));
    if (readlink(link, target, sizeof(target) - 1) < 0)
        return -errno;
    block_device_init(disk, basename(target));
    return 0;
}

int block_device_number(const struct block_device *disk, dev_t *number, struct error *error)
{
    char text[32], *rest;
    int r = sysfs_read(disk->sysfs, "dev", text, sizeof(text));

    if (r < 0)
        return error_set(error, -EIO, "cannot read the number of %s: %s", disk->node, strerror(-r));
    unsigned major_number = strtoul(text, &rest, 10);
    *number = makedev(major_number, strtoul(rest + (*rest == ':'), NULL, 10));
    return 0;
}

void block_device_count_bytes(const char *sysfs, uint64_t *read_bytes, uint64_t *written_bytes)
{
    enum {
        SECTORS_READ = 2,
        SECTORS_WRITTEN = 6
    };
    uint64_t fields[SECTORS_WRITTEN + 1];

    sysfs_read_counts(sysfs, "stat", fields, ARRAY_COUNT(fields));
    *read_bytes = fields[SECTORS_READ] * BLOCK_DEVICE_SECTOR_BYTES;
    *written_bytes = fields[SECTORS_WRITTEN] * BLOCK_DEVICE_SECTOR_BYTES;
}

static bool leads_to(const char *path, const struct block_device *disk)
{
    struct error ignored;
    struct stat status;
    dev_t number = 0;

    return block_device_number(disk, &number, &ignored) == 0 && stat(path, &status) == 0 &&
           status.st_rdev == number;
}

/* If /dev is not the kernel's devtmpfs, a node with the disk's name may lead to another disk. */
static bool node_is_right(const struct block_device *disk)
{
    return leads_to(disk->node, disk);
}

int block_device_wait_for_node(const struct block_device *disk, struct error *error)
{
    struct retry retry = retry_for(NODE_WAIT_SECONDS, NODE_POLL_MS);

    do {
        if (node_is_right(disk))
            return 0;
    } while (retry_wait(&retry));
    return error_set(error, -ENODEV,
                     "the kernel has the device, but no node %s led to it within %d s; "
                     "/dev must be the host's devtmpfs",
                     disk->node, NODE_WAIT_SECONDS);
}

int block_device_open(const struct block_device *disk, int flags, struct error *error)
{
    AUTO(close_fd) int fd = open(disk->node, flags | O_CLOEXEC);
    struct stat status;
    dev_t number = 0;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot open %s: %m", disk->node);
    int r = block_device_number(disk, &number, error);
    if (r == 0 && (!S_ISBLK(status.st_mode) || status.st_rdev != number))
        return error_set(error, -ENODEV, "%s leads to another device", disk->node);
    return r < 0 ? r : move_fd(&fd);
}

int block_device_size(const struct block_device *disk, uint64_t *bytes, struct error *error)
{
    char text[32];
    uint64_t sectors;
    int r = sysfs_read(disk->sysfs, "size", text, sizeof(text));

    if (r == 0)
        r = parse_count(text, 0, INT64_MAX / BLOCK_DEVICE_SECTOR_BYTES, &sectors);
    if (r != 0)
        return error_set(error, -EIO, "cannot read the size of %s: %s", disk->node, strerror(-r));
    *bytes = sectors * BLOCK_DEVICE_SECTOR_BYTES;
    return 0;
}

static bool is_on_disk(const char *source, const struct block_device *disk)
{
    size_t length = strlen(disk->node);

    return strncmp(source, disk->node, length) == 0 && (!source[length] || source[length] == 'p');
}

static int explain_claim(const struct block_device *disk, struct error *error)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char text[2 * PATH_MAX];
    struct mntent mount;

    error_format(error,
                 "%s is in use, by a mount in another namespace, swap, device-mapper or a "
                 "program",
                 disk->node);
    if (!mounts)
        return -EBUSY;
    while (getmntent_r(mounts, &mount, text, sizeof(text))) {
        if (is_on_disk(mount.mnt_fsname, disk) ||
            (strncmp(mount.mnt_fsname, "/dev/", strlen("/dev/")) == 0 &&
             leads_to(mount.mnt_fsname, disk)))
            error_format(error, "%s is mounted on %s", mount.mnt_fsname, mount.mnt_dir);
    }
    endmntent(mounts);
    return -EBUSY;
}

bool block_device_is_read_only(const struct block_device *disk)
{
    char flag[8];

    return sysfs_read(disk->sysfs, "ro", flag, sizeof(flag)) == 0 && strcmp(flag, "1") == 0;
}

/* Writing `nomerges` waits for the disk's IO in flight, so it is written only if it has to
 * change. */
void block_device_forbid_merges(const char *sysfs)
{
    char level[8];

    if (sysfs_read(sysfs, "queue/nomerges", level, sizeof(level)) == 0 && strcmp(level, "2") != 0)
        sysfs_write(sysfs, "queue/nomerges", "2");
}

bool block_device_is_busy(const struct block_device *disk, uint64_t *progress)
{
    enum {
        READS = 0,
        WRITES = 4,
        IN_FLIGHT = 8,
        DISCARDS = 11,
        FLUSHES = 15,
        FIELD_COUNT
    };
    uint64_t fields[FIELD_COUNT];

    sysfs_read_counts(disk->sysfs, "stat", fields, FIELD_COUNT);
    *progress = fields[READS] + fields[WRITES] + fields[DISCARDS] + fields[FLUSHES];
    return fields[IN_FLIGHT] > 0;
}

int block_device_flush_idle(const struct block_device *disk, struct error *error)
{
    if (!node_is_right(disk))
        return error_set(error, -ENODEV, "%s is missing or leads to another disk", disk->node);

    /* Open it read-only. After a writer's close, udev would open the disk again to probe it. */
    AUTO(close_fd) int fd = open(disk->node, O_RDONLY | O_EXCL | O_CLOEXEC);
    if (fd < 0 && errno == EBUSY)
        return explain_claim(disk, error);
    if (fd < 0 || (!block_device_is_read_only(disk) && fsync(fd) < 0))
        return error_set(error, -EIO, "cannot flush %s, so writes may be lost: %m", disk->node);
    return 0;
}

void block_device_flush_busy(const struct block_device *disk)
{
    AUTO(close_fd) int fd = node_is_right(disk) ? open(disk->node, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    ioctl(fd, BLKFLSBUF); /* unlike fsync, this also syncs a mounted filesystem */
    fsync(fd);
}

int block_device_explain_open(const struct block_device *disk, struct error *error)
{
    return error_set(error, -EBUSY, "%s is in use by a program (`fuser -v %s` names it)",
                     disk->node, disk->node);
}

int block_device_require_closed(const struct block_device *disk, struct error *error)
{
    AUTO(globfree) glob_t descriptors = {0};

    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &descriptors);
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        char target[sizeof(disk->node)] = "";
        if (readlink(descriptors.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
            is_on_disk(target, disk))
            return block_device_explain_open(disk, error);
    }
    return 0;
}
