#include "host/csi/node/mounts.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "common/log.h"
#include "common/retry.h"

enum {
    /* NodeGetVolumeStats keeps a mount busy for a moment. */
    BUSY_SECONDS = 2,
    BUSY_POLL_MS = 100,
};

int mounts_resolve(const char *path, char resolved[PATH_MAX], struct error *error)
{
    char start[PATH_MAX];

    if (*path != '/' || snprintf(start, PATH_MAX, "%s", path) >= PATH_MAX)
        return error_set(error, -EINVAL, "'%.200s' is not an absolute path of under %d bytes", path,
                         PATH_MAX);
    while (!realpath(*start ? start : "/", resolved) && *start)
        *strrchr(start, '/') = '\0';
    size_t existing = strlen(start);
    snprintf(start, PATH_MAX, "%s", path + existing);
    for (char *rest = start, *name; (name = strsep(&rest, "/"));) {
        size_t used = resolved[1] ? strlen(resolved) : 0, room = PATH_MAX - used;
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (strcmp(name, "..") == 0 || (size_t)snprintf(resolved + used, room, "/%s", name) >= room)
            return error_set(error, -EINVAL, "'%.200s' leads nowhere", path);
    }
    return 0;
}

static void describe(struct libmnt_fs *mount, const char *path, struct mount_point *point)
{
    const char *options = mnt_fs_get_fs_options(mount) ?: "";
    struct stat status;

    *point = (struct mount_point){
        .device = mnt_fs_get_devno(mount),
        .filesystem = filesystem_named(mnt_fs_get_fstype(mount) ?: ""),
        .is_read_only = mnt_optstr_get_option(options, "ro", NULL, NULL) == 0 ||
                        mnt_optstr_get_option(options, "emergency_ro", NULL, NULL) == 0,
    };
    if (!point->filesystem && stat(path, &status) == 0 && S_ISBLK(status.st_mode))
        point->device = status.st_rdev;
}

/* Looks in the table of mounts, since a filesystem that has shut down fails even stat(). */
int mounts_find(const char *path, struct mount_point *point, struct error *error)
{
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_fs *mount = table ? mnt_table_find_target(table, path, MNT_ITER_BACKWARD) : NULL;

    if (!table)
        return error_set(error, -EIO, "cannot read /proc/self/mountinfo");
    if (mount)
        describe(mount, path, point);
    mnt_unref_table(table);
    return mount != NULL;
}

int mounts_mount(const struct block_device *disk, const struct filesystem *filesystem,
                 const struct mount_options *options, const char *path, struct error *error)
{
    char data[sizeof(options->others) + 64];
    int r = make_directories(path, 0750);

    if (r < 0)
        return error_set(error, -EBUSY, "cannot make %s: %s", path, strerror(-r));
    snprintf(data, sizeof(data), "%s%s", filesystem->mount_options, options->others);
    if (mount(disk->node, path, filesystem->name, options->flags, data) == 0)
        return 0;
    if (errno == EINVAL)
        return mounts_explain_refusal(filesystem, options, error);
    if (errno == EUCLEAN || errno == EBADMSG)
        return error_set(error, -EBUSY, "its %s is damaged, and needs fsck (%s); see dmesg",
                         filesystem->name, filesystem->repair_tool);
    if (errno == ENODEV)
        return error_set(error, -EBUSY, "this node's kernel has no %s", filesystem->name);
    /* XFS gives EPERM on a read-only device if it has to change the state of its quotas. */
    return error_set(error, errno == EROFS || errno == EPERM ? -EROFS : -EIO,
                     "cannot mount its %s: %m; see dmesg", filesystem->name);
}

static int make_target(const char *path, bool is_node)
{
    int r = is_node ? mknod(path, S_IFREG | 0600, 0) : mkdir(path, 0750);

    return r < 0 && errno == EEXIST ? 0 : r;
}

static struct mount_attr attributes_of(unsigned long flags)
{
    return (struct mount_attr){.attr_set = (flags & MS_RDONLY ? MOUNT_ATTR_RDONLY : 0) |
                                           (flags & MS_NOSUID ? MOUNT_ATTR_NOSUID : 0) |
                                           (flags & MS_NODEV ? MOUNT_ATTR_NODEV : 0) |
                                           (flags & MS_NOEXEC ? MOUNT_ATTR_NOEXEC : 0)};
}

/* The flags are set before the new mount is attached. A remount afterwards would not reach the
 * mount's copies in other namespaces, and so would leave a read-only mount writable there. */
int mounts_bind(const char *attachment_id, const char *source, const char *target,
                unsigned long flags, struct error *error)
{
    AUTO(close_fd) int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr attributes = attributes_of(flags);
    struct stat status;

    if (tree < 0 || fstat(tree, &status) < 0)
        return error_set(error, -EIO, "cannot bind %s: %m", source);
    bool is_node = S_ISBLK(status.st_mode);
    if (!multipath_owns(attachment_id, is_node ? status.st_rdev : status.st_dev))
        return error_set(error, -EBUSY, "the volume is not at %s", source);
    if (make_target(target, is_node) < 0)
        return error_set(error, -EBUSY, "cannot make %s: %m", target);
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_set(error, -EIO, "cannot mount it at %s: %m", target);
    return 0;
}

int mounts_unmount(const char *path, struct error *error)
{
    struct retry retry = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    int r;

    do
        r = umount2(path, UMOUNT_NOFOLLOW) < 0 ? -errno : 0;
    while (r == -EBUSY && retry_wait(&retry));
    if (r == -EBUSY)
        return error_set(error, r, "%s is in use (`fuser -vm` names by whom)", path);
    return r < 0 ? error_set(error, -EIO, "cannot unmount %s: %s", path, strerror(-r)) : 0;
}

/* An unmount does not reach a private copy, such as that of a container which was started with the
 * host's root mounted. But the kernel detaches all mounts on a directory that is removed. */
void mounts_end_copies(const char *path)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return;
    if (rmdir(path) < 0)
        log_warning("cannot remove %s, so copies of its mount may stay: %m", path);
    else if (mkdir(path, 0700) < 0 || chown(path, status.st_uid, status.st_gid) < 0 ||
             chmod(path, status.st_mode & ALLPERMS) < 0)
        log_warning("cannot make %s again: %m", path);
}

int mounts_remove_target(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0 ||
        !(S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && !status.st_size)))
        return 0;
    if (remove(path) < 0 && errno != ENOTEMPTY)
        return error_set(error, -EIO, "cannot remove %s: %m", path);
    return 0;
}
