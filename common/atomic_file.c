#include "common/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"

int atomic_file_begin(struct atomic_file *file, const char *path)
{
    if (!realpath(path, file->path))
        snprintf(file->path, PATH_MAX, "%s", path);
    bool fits = snprintf(file->partial_path, PATH_MAX, "%s.partial-XXXXXX", file->path) < PATH_MAX;
    int fd = fits ? mkostemp(file->partial_path, O_CLOEXEC) : -1;
    if (fd >= 0)
        return fd;
    *file->partial_path = '\0';
    return fits ? -errno : -ENAMETOOLONG;
}

/* Not every filesystem supports RENAME_NOREPLACE. NFS does not, and is a likely place for backups
 * and images, so this falls back to a plain rename. */
static int rename_into_place(const struct atomic_file *file, bool may_replace)
{
    int r = renameat2(AT_FDCWD, file->partial_path, AT_FDCWD, file->path,
                      may_replace ? 0 : RENAME_NOREPLACE);

    return r < 0 && errno == EINVAL ? rename(file->partial_path, file->path) : r;
}

int atomic_file_finish(const struct atomic_file *file, int fd, bool may_replace)
{
    if (fsync(fd) < 0 || rename_into_place(file, may_replace) < 0)
        return -errno;
    return sync_parent_directory(file->path);
}

void atomic_file_abandon(const struct atomic_file *file)
{
    if (*file->partial_path)
        unlink(file->partial_path);
}
