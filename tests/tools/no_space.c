/* For LD_PRELOAD: fails the writes to SQLite's logs for space, as if even their reserve had been
 * used up. The file $WRITES_LEFT holds as a native int how many are to succeed first, and may be
 * set at any time; below 0, all do. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int *writes_left;

__attribute__((constructor)) static void map_counter(void)
{
    int fd = open(getenv("WRITES_LEFT") ?: "", O_RDWR | O_CLOEXEC);

    writes_left = mmap(NULL, sizeof(*writes_left), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (writes_left == MAP_FAILED)
        abort();
    close(fd);
}

static bool is_log(int fd)
{
    char link[32], path[PATH_MAX];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof(path));
    return length > 4 && memcmp(path + length - 4, "-wal", 4) == 0;
}

static bool take_one(void)
{
    int left = *writes_left;

    while (left > 0 && !atomic_compare_exchange_weak(writes_left, &left, left - 1))
        continue;
    return left != 0;
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset)
{
    if (*writes_left < 0 || !is_log(fd) || take_one())
        return syscall(SYS_pwrite64, fd, bytes, count, offset);
    errno = ENOSPC;
    return -1;
}
