/* Checks a pool's filesystem, by trying it out on an unnamed temporary file. */
#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdalign.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cli/doctor/checks.h"
#include "common/file.h"
#include "common/os/pages.h"

#define NODE_SOCKET "/run/berth-blockd/node.sock"
#define USE_XFS "make a filesystem with `mkfs.xfs -m reflink=1`, " MOVE_POOL

bool is_closed_to_node(const char *directory)
{
    AUTO(free_text) char *resolved = realpath(directory, NULL);
    const char *path = resolved ?: directory;

    for (const char *const *top =
             LIST("/home", "/root", "/usr", "/etc", "/boot", "/tmp", "/var/tmp");
         *top; top++) {
        size_t length = strlen(*top);
        if (strncmp(path, *top, length) == 0 && (!path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

/* A running node has put a marker into each of its pools. If that is missing, a filesystem may have
 * been mounted over the pool, and the node goes on using the hidden directory. */
static void check_marker(struct examination *exam, const char *directory)
{
    char marker[PATH_MAX];

    if (access(NODE_SOCKET, F_OK) == 0 && path_join(marker, directory, "berth-pool") == 0 &&
        access(marker, F_OK) < 0 && errno == ENOENT)
        report(exam, VERDICT_FAILURE, "pool",
               "if the pool is new, restart berth-blockd; if a filesystem was mounted over it, "
               "unmount that, " MOVE_POOL,
               "%s is not a directory that berth-blockd is using", directory);
}

static void check_owner(struct examination *exam, const char *directory)
{
    const struct passwd *user = getpwnam("berth-blockd");
    char fix[PATH_MAX + 128];
    struct stat status;

    snprintf(fix, sizeof(fix),
             "if the right filesystem is mounted there: chown -R berth-blockd: %s", directory);
    if (user && stat(directory, &status) == 0 && status.st_uid != user->pw_uid)
        report(exam, VERDICT_FAILURE, "pool", fix, "%s does not belong to berth-blockd", directory);
}

bool has_direct_io(int fd)
{
    alignas(PAGE_BYTES) char page[PAGE_BYTES];

    return fcntl(fd, F_SETFL, O_DIRECT) == 0 && pread(fd, page, sizeof(page), 0) >= 0;
}

static void check_features(struct examination *exam, const char *directory, int fd)
{
    struct statfs filesystem;

    if (fstatfs(fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC)
        report(exam, VERDICT_WARNING, "pool", USE_XFS,
               "%s is in memory, so its volumes end with a reboot", directory);
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE_BYTES) < 0 &&
        errno == EOPNOTSUPP)
        report(exam, VERDICT_FAILURE, "pool", USE_XFS, "%s cannot punch holes", directory);
    if (file_can_clone(fd))
        report(exam, VERDICT_OK, "reflinks", NULL, "%s has reflinks", directory);
    else
        report(exam, VERDICT_WARNING, "reflinks", USE_XFS,
               "%s has no reflinks, so clones are copies, and a volume in use has no snapshots",
               directory);
    if (has_direct_io(fd))
        report(exam, VERDICT_OK, "o_direct", NULL, "%s has O_DIRECT", directory);
    else
        report(exam, VERDICT_WARNING, "o_direct", USE_XFS,
               "%s has no O_DIRECT, so its data goes through the page cache", directory);
}

static void check_directory(struct examination *exam, const char *directory)
{
    if (strcmp(exam->directory, CONFIG_DIRECTORY) == 0) {
        if (is_closed_to_node(directory))
            report(exam, VERDICT_FAILURE, "pool", CHOOSE_ANOTHER_POOL,
                   "%s is closed to berth-blockd", directory);
        check_owner(exam, directory);
        check_marker(exam, directory);
    }
    AUTO(close_fd) int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        check_features(exam, directory, fd);
    else
        report(exam, errno == EOPNOTSUPP ? VERDICT_WARNING : VERDICT_FAILURE, "pool",
               errno == EOPNOTSUPP ? USE_XFS
                                   : "mount its filesystem with free space, and run this as root",
               "cannot make a file in %s: %m", directory);
}

/* A pool in Ceph is not checked here. berth-blockd reports what is wrong with it when it starts. */
void check_pool(struct examination *exam, const char *setting)
{
    struct pool_setting pool;

    if (!pool_setting_parse(setting, &pool))
        return;
    if (pool.kind == POOL_ON_DISK)
        check_disk_pool_setting(exam, &pool);
    else if (pool.kind == POOL_IN_DIRECTORY)
        check_directory(exam, pool.location);
}
