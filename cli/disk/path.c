#include "cli/disk/path.h"

#include <errno.h>
#include <sys/stat.h>

bool is_same_disk(const char *path, const char *other)
{
    struct stat a, b;

    if (stat(path, &a) < 0 || stat(other, &b) < 0)
        return false;
    if (S_ISBLK(a.st_mode) && S_ISBLK(b.st_mode))
        return a.st_rdev == b.st_rdev;
    return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int require_device_or_file(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set(error, -errno, "cannot find %s: %m", path);
    if (!S_ISBLK(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is %s; a disk pool is a block device or one file",
                         path, S_ISDIR(status.st_mode) ? "a directory" : "a special file");
    return 0;
}

int explain_engine_error(int result, const char *action, const char *path, struct error *error)
{
    if (result >= 0)
        return result;
    /* A path that is not a pool is a mistake in the command, and exits as such. */
    return error_set(error, result == -EMEDIUMTYPE ? -EINVAL : result, "cannot %s %s: %s", action,
                     path, error->text);
}
