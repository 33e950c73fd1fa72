/* Checks a disk pool. It takes no lock and writes nothing, so a node may be serving the pool. */
#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cli/disk/node_user.h"
#include "cli/disk/path.h"
#include "cli/disk/signatures.h"
#include "cli/doctor/checks.h"
#include "common/text.h"

#define RUN_INIT "run `berthctl init`, which writes the udev rule and the unit's drop-in"
#define USE_DEVICE "put the pool on a device, or in a file on XFS or ext4"

static void check_access(struct examination *exam, const char *path, bool is_device)
{
    char fix[PATH_MAX + 128];

    if (!is_device && is_closed_to_node(path))
        report(exam, VERDICT_FAILURE, "access", CHOOSE_ANOTHER_POOL, "%s is closed to " NODE_USER,
               path);
    if (geteuid() != 0 || !getpwnam(NODE_USER))
        return;
    snprintf(fix, sizeof(fix), "chown " NODE_USER ": %s, and " OPEN_DIRECTORIES, path);
    if (node_user_can_open(path))
        report(exam, VERDICT_OK, "access", NULL, NODE_USER " can open %s", path);
    else
        report(exam, VERDICT_FAILURE, "access", is_device ? RUN_INIT : fix,
               NODE_USER " cannot open %s", path);
}

/* The unit's entries are lines such as "/dev/sdb rw". */
static void check_device_allow(struct examination *exam, const char *path)
{
    char entries[8192], *rest = entries;

    if (!read_unit_property("berth-blockd", "DeviceAllow", entries, sizeof(entries)))
        return;
    while (rest) {
        char *modes = strsep(&rest, "\n");
        const char *device = strsep(&modes, " ");
        if (modes && text_starts_with(modes, "rw") && is_same_disk(device, path)) {
            report(exam, VERDICT_OK, "access", NULL, "the unit allows %s", path);
            return;
        }
    }
    report(exam, VERDICT_FAILURE, "access", RUN_INIT, "the unit has no DeviceAllow= for %s", path);
}

static void check_device_name(struct examination *exam, const char *path)
{
    if (text_starts_with(path, "/dev/") && !strchr(path + strlen("/dev/"), '/'))
        report(exam, VERDICT_WARNING, "pool",
               "name it in blockd.conf by a link in /dev/disk/by-id, and run `berthctl init`",
               "%s may be another disk after a reboot", path);
}

static void check_file(struct examination *exam, const char *path, int fd)
{
    char fix[PATH_MAX + 128];
    struct statfs filesystem;
    struct stat status;

    if (fstatfs(fd, &filesystem) < 0 || fstat(fd, &status) < 0)
        return;
    if (filesystem.f_type == TMPFS_MAGIC)
        report(exam, VERDICT_WARNING, "pool", USE_DEVICE,
               "%s is in memory, so its volumes end with a reboot", path);
    snprintf(fix, sizeof(fix), "stop berth-blockd, and run `fallocate --length %jd %s`",
             (intmax_t)status.st_size, path);
    if (status.st_blocks * S_BLKSIZE < status.st_size)
        report(exam, VERDICT_WARNING, "sparse", fix,
               "%s is sparse, so other files can take its space, even that of thick volumes", path);
    else
        report(exam, VERDICT_OK, "sparse", NULL, "%s has all its space", path);
}

static void check_contents(struct examination *exam, const char *path, bool is_device)
{
    AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        report(exam, VERDICT_FAILURE, "pool", "run this as root", "cannot open %s: %m", path);
        return;
    }
    /* This comes first, so that the superblock is read from the disk and not from a cache. */
    if (has_direct_io(fd))
        report(exam, VERDICT_OK, "o_direct", NULL, "%s has O_DIRECT", path);
    else
        report(exam, VERDICT_WARNING, "o_direct", USE_DEVICE,
               "%s has no O_DIRECT, so its data goes through the page cache", path);
    if (signatures_has_pool_at(fd, 0))
        report(exam, VERDICT_OK, "pool", NULL, "%s holds a disk pool", path);
    else
        report(exam, VERDICT_FAILURE, "pool",
               "correct the path; or if this is a new disk, run `berthctl pool format` on it",
               "%s holds no disk pool", path);
    if (!is_device)
        check_file(exam, path, fd);
}

void check_disk_pool_setting(struct examination *exam, const struct pool_setting *pool)
{
    const char *path = pool->location;
    bool is_device = pool_setting_is_device(pool);
    struct error error;

    if (require_device_or_file(path, &error) < 0) {
        report(exam, VERDICT_FAILURE, "pool",
               "connect the disk or mount the file's filesystem, or correct blockd.conf", "%s",
               error.text);
        return;
    }
    check_contents(exam, path, is_device);
    if (is_device)
        check_device_name(exam, path);
    if (!text_equals(exam->directory, CONFIG_DIRECTORY))
        return;
    check_access(exam, path, is_device);
    if (is_device)
        check_device_allow(exam, path);
}
