#include "cli/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"

int whole_file_begin(struct whole_file *file, const char *path)
{
    int fd = -1;

    if (!realpath(path, file->path))
        snprintf(file->path, PATH_MAX, "%s", path);
    errno = ENAMETOOLONG;
    if (snprintf(file->partial_path, PATH_MAX, "%s.partial-XXXXXX", file->path) < PATH_MAX)
        fd = mkostemp(file->partial_path, O_CLOEXEC);
    if (fd < 0)
        *file->partial_path = '\0';
    return fd;
}

/* Not every filesystem can refuse to replace, and NFS is a likely place for such files. */
static int rename_into_place(const struct whole_file *file, bool may_replace)
{
    int r = renameat2(AT_FDCWD, file->partial_path, AT_FDCWD, file->path,
                      may_replace ? 0 : RENAME_NOREPLACE);

    return r < 0 && errno == EINVAL ? rename(file->partial_path, file->path) : r;
}

int whole_file_finish(const struct whole_file *file, int fd, bool may_replace)
{
    if (fsync(fd) < 0 || rename_into_place(file, may_replace) < 0)
        return -1;
    errno = -sync_parent_directory(file->path);
    return errno ? -1 : 0;
}

void whole_file_abandon(const struct whole_file *file)
{
    if (*file->partial_path)
        unlink(file->partial_path);
}
