/* How a pool's files take up their filesystem. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "blockd/store/file/pool.h"
#include "blockd/store/guard/guard.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/os/pages.h"

/* A reflink takes longer the more extents a file has. Larger extents would make thin volumes less
 * thin. */
#define EXTENT_HINT_BYTES MIB

enum {
    LEAST_EXTENTS = 8,
    ALLOCATION_STEPS = 64,
};

/* A seek fails beyond the largest size that a file can have. */
static uint64_t find_largest_size(int fd)
{
    uint64_t bytes = 0;

    for (uint64_t step = UINT64_C(1) << 62; step >= PAGE_BYTES; step /= 2) {
        if (lseek(fd, bytes + step, SEEK_SET) >= 0)
            bytes += step;
    }
    return bytes;
}

void file_space_probe(struct file_pool *files)
{
    int fd = files->marker_fd;
    struct fsxattr directory = {0};

    ioctl(files->directory_fd, FS_IOC_FSGETXATTR, &directory);
    /* The operator's hint need not be a power of two, and its extents may then straddle ours. */
    uint64_t hint = MAX(directory.fsx_extsize, EXTENT_HINT_BYTES);
    files->pool.allocation_bytes =
        powerof2(hint) ? hint : UINT64_C(1) << (66 - __builtin_clzll(hint));
    files->pool.has_reflinks = file_can_clone(fd);
    files->pool.max_volume_bytes = find_largest_size(fd);
}

static int measure(const struct file_pool *files, struct pool_space *space)
{
    uint64_t promised_bytes = files->promised_bytes;
    struct statvfs status;

    if (fstatvfs(files->directory_fd, &status) < 0)
        return -errno;
    space->total_bytes = (uint64_t)status.f_blocks * status.f_frsize;
    space->free_bytes = (uint64_t)status.f_bavail * status.f_frsize;
    space->free_bytes -= MIN(promised_bytes, space->free_bytes);
    return 0;
}

int file_space_measure(struct pool *pool, struct pool_space *space)
{
    const struct file_pool *files = file_pool_of(pool);
    struct stat status;

    /* fstatvfs() still succeeds on a filesystem that has shut down, but fstat() does not. */
    if (fstat(files->marker_fd, &status) < 0)
        return -errno;
    return status.st_nlink ? atomic_load(&files->failure) ?: measure(files, space) : -ESTALE;
}

int file_space_require_length(int fd, uint64_t bytes)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    return (uint64_t)status.st_size < bytes ? STORE_DAMAGED : 0;
}

/* Only XFS takes extent size hints. A hint that the file has inherited from its directory was set
 * by the operator, and is kept. XFS takes a whole extent even beyond a file's end, so a small
 * volume gets small extents, also for writes to shared blocks. */
void file_space_hint_extents(int fd, uint64_t size_bytes)
{
    struct fsxattr attributes = {0};
    uint32_t hint = EXTENT_HINT_BYTES;

    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0 || attributes.fsx_extsize)
        return;
    while (hint > PAGE_BYTES && hint > size_bytes / LEAST_EXTENTS)
        hint /= 2;
    attributes.fsx_xflags |= FS_XFLAG_EXTSIZE;
    attributes.fsx_extsize = hint;
    ioctl(fd, FS_IOC_FSSETXATTR, &attributes);
}

/* Checks the space first. An allocation that does not fit would take all free space before it
 * failed, and other volumes' writes would fail meanwhile. It goes in steps, since space that is
 * both taken and claimed counts twice. */
static int allocate(struct file_pool *files, int fd, uint64_t offset,
                    const struct volume_shape *volume)
{
    uint64_t bytes = volume->size_bytes - offset;
    uint64_t step = roundup(bytes / ALLOCATION_STEPS + 1, POOL_LENT_BYTES);
    struct pool_space space = {0};
    LOCKED(&files->thick_lock);
    int r = measure(files, &space) ?: pool_space_require(&space, bytes);

    for (; r == 0 && offset < volume->size_bytes; offset += step) {
        if (fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, MIN(step, volume->size_bytes - offset)) < 0)
            return -errno;
        space_claim_end_part(volume->claim, step);
    }
    return r;
}

int file_space_extend(struct file_pool *files, int fd, const struct volume_shape *volume)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    uint64_t old_bytes = status.st_size;
    if (old_bytes >= volume->size_bytes)
        return 0;
    int r = volume->thick ? allocate(files, fd, old_bytes, volume) : 0;
    if (r == 0 && ftruncate(fd, volume->size_bytes) < 0)
        r = -errno;
    /* This frees what has been allocated beyond the end. */
    if (r < 0 && ftruncate(fd, old_bytes) < 0)
        return -errno;
    return r;
}
