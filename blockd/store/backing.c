#include "blockd/store/backing.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "common/file.h"
#include "common/log.h"
#include "common/os/pages.h"
#include "common/units.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    STACKED_DEVICES_MAX = 16,
    USUAL_QUEUE_DEPTH = 128, /* for a filesystem that names no disk, such as btrfs */
    LEAST_BLOCK_BYTES = 512,
    MOST_BLOCK_BYTES = 64 * 1024,
};

static bool is_block_device(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISBLK(status.st_mode);
}

/* Finds the sysfs folder of a block device, or of the one under a file. Fails if the filesystem
 * does not name a device. */
static bool find_device(int fd, char folder[PATH_MAX])
{
    struct stat status;
    char link[64];

    if (fstat(fd, &status) < 0)
        return false;
    dev_t device = S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev;
    snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(device), minor(device));
    return realpath(link, folder);
}

static bool attribute_starts_with(const char *folder, const char *name, const char *start)
{
    char path[PATH_MAX], text[256];

    return path_join(path, folder, name) == 0 && read_small_file(path, text, sizeof(text)) >= 0 &&
           strncmp(text, start, strlen(start)) == 0;
}

static void go_to_whole_disk(char *folder)
{
    if (attribute_starts_with(folder, "partition", ""))
        *strrchr(folder, '/') = '\0';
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
        go_to_whole_disk(folder);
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

/* Whether the filesystem or the disks compute checksums or parity, or write a second copy, straight
 * from the buffer of a direct IO. */
static bool needs_stable_buffers(int fd)
{
    char folder[PATH_MAX];
    struct statfs status;

    if (is_block_device(fd))
        return !find_device(fd, folder) || device_rereads(folder);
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

/* Linux gives a disk a new sequence number whenever it is attached. Before 5.15 there is only the
 * inode number of its sysfs folder, which is new unless the device stays, as a loop device does. */
static uintmax_t identify_attachment(int fd)
{
    char folder[PATH_MAX];
    struct stat status;
    uint64_t sequence = 0;

    if (ioctl(fd, BLKGETDISKSEQ, &sequence) == 0)
        return sequence;
    return find_device(fd, folder) && stat(folder, &status) == 0 ? status.st_ino : 0;
}

/* Writes a text that changes with each boot, and whenever the device is attached anew or its XFS or
 * ext4 is mounted anew. */
static int identify_cache(int fd, char *text, size_t size)
{
    char boot_id[64];
    ssize_t length = read_small_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));

    if (length < 0)
        return length;
    snprintf(text, size, "%.36s %ju", boot_id,
             is_block_device(fd) ? identify_attachment(fd) : identify_mount(fd));
    return 0;
}

int backing_describe(struct pool *pool, int fd, bool is_direct, struct error *error)
{
    int r = identify_cache(fd, pool->cache_id, sizeof(pool->cache_id));

    if (r < 0 && pool->write_back)
        return error_set(error, r, "cannot read the machine's boot ID: %s", strerror(-r));
    /* Buffered IO needs no stable buffers, because the page cache has its own copy. */
    pool->needs_stable_buffers = is_direct && needs_stable_buffers(fd);
    if (pool->needs_stable_buffers)
        log_info("pool %s may keep checksums or mirrors, so the node copies the data of RNBD "
                 "clients out of their reach",
                 pool->name);
    return 0;
}

struct device_stack {
    char name[DEVICE_NAME_SIZE]; /* of the device with the shortest queue */
    uint64_t depth;
    bool has_array;
};

static void note_queue(const char *folder, struct device_stack *stack)
{
    char path[PATH_MAX], text[32];
    uint64_t depth;

    if (path_join(path, folder, "queue/nr_requests") < 0 ||
        read_small_file(path, text, sizeof(text)) < 0)
        return;
    text[strcspn(text, "\n")] = '\0';
    if (parse_count(text, 1, UINT32_MAX, &depth) < 0 || depth >= stack->depth)
        return;
    stack->depth = depth;
    snprintf(stack->name, sizeof(stack->name), "%s", strrchr(folder, '/') + 1);
}

/* Only a device that takes requests has a queue, as its folder `mq` shows. NVMe's own multipathing
 * lists a device's paths under the controllers of its subsystem. */
// NOLINTNEXTLINE(misc-no-recursion)
static void survey_stack(char folder[PATH_MAX], int level, struct device_stack *stack)
{
    char pattern[PATH_MAX];
    glob_t below;

    go_to_whole_disk(folder);
    stack->has_array |= attribute_starts_with(folder, "md/level", "");
    if (path_join(pattern, folder, "mq") == 0 && access(pattern, F_OK) == 0)
        note_queue(folder, stack);
    if (level == STACKED_DEVICES_MAX ||
        path_join(pattern, folder, "{slaves/*,device/nvme*/nvme*c*n*}") < 0 ||
        glob(pattern, GLOB_BRACE, NULL, &below) != 0)
        return;
    for (size_t i = 0; i < below.gl_pathc; i++) {
        if (realpath(below.gl_pathv[i], folder))
            survey_stack(folder, level + 1, stack);
    }
    globfree(&below);
}

/* On a block device, Linux refuses an IO that would sleep, and io_uring repeats it on a thread. But
 * an md array drops the request not to sleep on the way to its disks. */
int backing_get_queue(int fd, struct device_queue **queue)
{
    struct device_stack stack = {.depth = UINT32_MAX};
    char folder[PATH_MAX];
    bool is_known = find_device(fd, folder);

    if (is_known)
        survey_stack(folder, 0, &stack);
    *queue = NULL;
    if (is_known && is_block_device(fd) && !stack.has_array)
        return 0;
    *queue = device_queue_get(stack.name, is_known ? stack.depth : USUAL_QUEUE_DEPTH);
    return *queue ? 0 : -ENOMEM;
}

/* Some filesystems report the size of transfer that they prefer, which is far larger than XFS's
 * largest block. */
uint32_t backing_block_bytes(int fd)
{
    struct statfs status;

    return fstatfs(fd, &status) == 0 && status.f_bsize >= LEAST_BLOCK_BYTES &&
                   status.f_bsize <= MOST_BLOCK_BYTES && powerof2(status.f_bsize)
               ? status.f_bsize
               : PAGE_BYTES;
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
