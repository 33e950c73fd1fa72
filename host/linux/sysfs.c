#include "host/linux/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/file.h"
#include "common/macros.h"

int sysfs_read(const char *directory, const char *name, char *value, size_t size)
{
    char path[PATH_MAX];
    ssize_t r = path_join(path, directory, name);

    if (r == 0)
        r = read_small_file(path, value, size);
    if (r < 0)
        return r;
    value[strcspn(value, "\n")] = '\0';
    return 0;
}

int sysfs_read_counts(const char *directory, const char *name, uint64_t *counts, size_t count)
{
    char row[512] = "", *rest = row;
    int r = sysfs_read(directory, name, row, sizeof(row));

    for (size_t i = 0; i < count; i++)
        counts[i] = r < 0 ? 0 : strtoull(rest, &rest, 10);
    return r;
}

int sysfs_write(const char *directory, const char *name, const char *value)
{
    char path[PATH_MAX];
    int r = path_join(path, directory, name);

    if (r < 0)
        return r;
    AUTO(close_fd) int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        /* A caller takes ENOENT for an RNBD server's answer. */
        return errno == ENOENT ? -ENODEV : -errno;
    ssize_t written = write(fd, value, strlen(value));
    if (written < 0)
        return -errno;
    return (size_t)written == strlen(value) ? 0 : -E2BIG;
}
