#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/macros.h"

int path_join(char path[PATH_MAX], const char *directory, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", directory, name) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

struct file_path path_with_suffix(const char *path, const char *suffix)
{
    struct file_path joined;

    snprintf(joined.text, sizeof(joined.text), "%.*s%.63s", PATH_MAX, path, suffix);
    return joined;
}

static const char *parent_of(char buffer[PATH_MAX], const char *path)
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

int sync_parent_directory(const char *path)
{
    char buffer[PATH_MAX];
    AUTO(close_fd) int fd = open(parent_of(buffer, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static int make_directory(const char *path, mode_t mode)
{
    struct stat status;

    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return -errno;
    return sync_parent_directory(path);
}

int make_directories(const char *path, mode_t mode)
{
    char partial[PATH_MAX];

    if (snprintf(partial, sizeof(partial), "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    for (char *slash = partial + strspn(partial, "/"); (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        int r = make_directory(partial, mode);
        if (r < 0)
            return r;
        *slash = '/';
    }
    return make_directory(path, mode);
}

ssize_t read_small_file(const char *path, char *buffer, size_t size)
{
    AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    for (size_t length = 0; length < size;) {
        ssize_t got = read(fd, buffer + length, size - length);
        if (got < 0)
            return -errno;
        if (got == 0) {
            buffer[length] = '\0';
            return length;
        }
        length += got;
    }
    return -EFBIG;
}

int write_whole(int fd, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = write(fd, (const char *)bytes + done, count - done);
        if (written < 0)
            return -errno;
        done += written;
    }
    return 0;
}

static int write_and_sync(int fd, const char *bytes, size_t count)
{
    int r = write_whole(fd, bytes, count);

    return r == 0 && fsync(fd) < 0 ? -errno : r;
}

int write_file(const char *path, const void *bytes, size_t count, mode_t mode)
{
    char temporary[PATH_MAX];

    if (snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    AUTO(close_fd) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    int r = mode != 0600 && fchmod(fd, mode) < 0 ? -errno : write_and_sync(fd, bytes, count);
    if (r == 0 && rename(temporary, path) < 0)
        r = -errno;
    if (r < 0) {
        unlink(temporary);
        return r;
    }
    return sync_parent_directory(path);
}

int lock_file(const char *path)
{
    AUTO(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    return move_fd(&fd);
}

int reopen_file(int fd, int flags)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int again = open(path, flags | O_CLOEXEC);
    return again < 0 ? -errno : again;
}

int set_nonblocking(int fd, bool nonblocking)
{
    return ioctl(fd, FIONBIO, &(int){nonblocking}) < 0 ? -errno : 0;
}

/* Cloning a file onto itself needs no space. Only a filesystem with reflinks gets far enough to
 * refuse that with EINVAL. */
bool file_can_clone(int fd)
{
    return ioctl(fd, FICLONE, fd) == 0 || errno == EINVAL;
}
