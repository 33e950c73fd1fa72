#include "blockd/store/backing.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "common/file.h"
#include "common/macros.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    STACKED_DEVICES_MAX = 16
};

/* Finds the sysfs folder of the block device under a file. Fails if the filesystem does not name a
 * device. */
static bool find_device(int fd, char folder[PATH_MAX])
{
    struct stat status;
    char link[64];

    if (fstat(fd, &status) < 0)
        return false;
    snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(status.st_dev),
             minor(status.st_dev));
    return realpath(link, folder);
}

static bool attribute_starts_with(const char *folder, const char *name, const char *start)
{
    char path[PATH_MAX], text[256];

    return path_join(path, folder, name) == 0 && read_small_file(path, text, sizeof(text)) >= 0 &&
           strncmp(text, start, strlen(start)) == 0;
}

/* Replaces `folder` with that of the first device below it. Returns how many devices are below
 * it. */
static size_t go_down(char folder[PATH_MAX])
{
    char pattern[PATH_MAX];
    glob_t below;

    if (path_join(pattern, folder, "slaves/*") < 0 || glob(pattern, 0, NULL, &below) != 0)
        return 0;
    size_t count = realpath(below.gl_pathv[0], folder) ? below.gl_pathc : 0;
    globfree(&below);
    return count;
}

/* Mirrors and dm-integrity read a buffer more than once but do not set `stable_writes`, and sysfs
 * does not tell a mirror from a stripe. So every device that is made of several devices is assumed
 * to reread. */
static bool device_rereads(char folder[PATH_MAX])
{
    for (int depth = 0; depth < STACKED_DEVICES_MAX; depth++) {
        if (attribute_starts_with(folder, "partition", ""))
            *strrchr(folder, '/') = '\0';
        if (attribute_starts_with(folder, "queue/stable_writes", "1") ||
            attribute_starts_with(folder, "md/level", "") ||
            attribute_starts_with(folder, "dm/uuid", "CRYPT-INTEGRITY"))
            return true;
        size_t count = go_down(folder);
        if (count != 1)
            return count > 1;
    }
    return true;
}

bool backing_needs_stable_buffers(int fd)
{
    char folder[PATH_MAX];
    struct statfs status;

    if (fstatfs(fd, &status) < 0)
        return true;
    uint32_t type = status.f_type;
    return type == BTRFS_SUPER_MAGIC || type == ZFS_MAGIC || type == BCACHEFS_MAGIC ||
           (find_device(fd, folder) && device_rereads(folder));
}

/* The mount ID is of no use here: it differs in each mount namespace, and therefore after each
 * restart under systemd. But a filesystem creates its sysfs folder when it is mounted, and sysfs
 * never reuses an inode number. */
static uintmax_t identify_mount(int fd)
{
    char folder[PATH_MAX], path[PATH_MAX];
    struct stat status;

    if (!find_device(fd, folder))
        return 0;
    for (const char *const *type = LIST("/sys/fs/xfs", "/sys/fs/ext4"); *type; type++) {
        if (path_join(path, *type, strrchr(folder, '/') + 1) == 0 && stat(path, &status) == 0)
            return status.st_ino;
    }
    return 0;
}

int backing_identify_cache(int fd, char *text, size_t size)
{
    char boot_id[64];
    ssize_t length = read_small_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));

    if (length < 0)
        return length;
    snprintf(text, size, "%.36s %ju", boot_id, identify_mount(fd));
    return 0;
}

void backing_find_mount_point(const char *directory, char mount_point[PATH_MAX])
{
    char path[PATH_MAX];
    struct stat inner, outer;

    snprintf(path, sizeof(path), "%s", directory);
    while (!realpath(path, mount_point)) {
        const char *parent = dirname(path);

        memmove(path, parent, strlen(parent) + 1);
        if (strcmp(path, ".") == 0)
            strcpy(path, "/"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    }
    while (mount_point[1] && stat(mount_point, &inner) == 0) {
        memcpy(path, mount_point, PATH_MAX);
        const char *parent = dirname(path);
        if (stat(parent, &outer) < 0 || outer.st_dev != inner.st_dev)
            return;
        snprintf(mount_point, PATH_MAX, "%s", parent);
    }
}
