/* What a file holds of its filesystem, and whether a change would add to that. */
#include <fcntl.h>
#include <sys/stat.h>

#include "blockd/store/file/pool.h"
#include "blockd/store/file/store.h"
#include "common/file.h"
#include "common/os/pages.h"

enum {
    MARKS = 8 * MIB,
    PAGES_IN_AN_ANSWER = 64, /* enough for the largest write, with a fragment for each block */
};

/* Marks the points of an even grid over the disk that lie in the extent. Returns what the points
 * that had no mark yet stand for. */
static uint64_t mark(uint8_t *marks, uint64_t grid_bytes, const struct fiemap_extent *extent)
{
    uint64_t end = howmany(extent->fe_physical + extent->fe_length, grid_bytes), bytes = 0;

    for (uint64_t point = howmany(extent->fe_physical, grid_bytes); point < end; point++) {
        bytes += isset(marks, point % MARKS) ? 0 : grid_bytes;
        setbit(marks, point % MARKS);
    }
    return bytes;
}

/* Adds up the file's shared extents. With `marks`, it leaves out what is new to those. */
static int64_t sum_shared(int fd, uint8_t *marks, uint64_t grid_bytes)
{
    struct file_extent_page page;
    uint64_t start = 0, shared_bytes = 0, new_bytes = 0;
    int count;

    while ((count = file_read_extents(fd, start, INT64_MAX, &page)) > 0) {
        for (const struct fiemap_extent *extent = page.extents; count--; extent++) {
            bool is_shared = extent->fe_flags & FIEMAP_EXTENT_SHARED;

            shared_bytes += is_shared ? extent->fe_length : 0;
            new_bytes += is_shared && marks ? mark(marks, grid_bytes, extent) : 0;
            start = extent->fe_logical + extent->fe_length;
        }
    }
    return count < 0 && !marks ? count : (int64_t)(shared_bytes - new_bytes);
}

int64_t file_count_shared(int fd)
{
    return sum_shared(fd, NULL, 0);
}

int file_weigh(struct pool *pool, const char *id, struct pool_scales *scales, uint64_t *bytes)
{
    AUTO(close_fd) int fd = openat(file_pool_of(pool)->directory_fd, id, O_RDONLY | O_CLOEXEC);
    struct pool_space space = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    int64_t found = status.st_blocks * S_BLKSIZE;
    if (pool->has_reflinks && found && file_space_measure(pool, &space) == 0) {
        scales->marks = scales->marks ?: calloc(MARKS / NBBY, 1);
        if (scales->marks)
            found -=
                sum_shared(fd, scales->marks, roundup(space.total_bytes / MARKS + 1, PAGE_BYTES));
    }
    *bytes = MAX(found, 0);
    return 0;
}

/* Whether the range is all allocated, and none of it is shared. Without FIEMAP there is nothing to
 * go by but the holes. */
static bool owns_range(int fd, uint64_t start, uint64_t end)
{
    struct file_extent_page page;

    for (unsigned pages = 0; start < end && pages < PAGES_IN_AN_ANSWER; pages++) {
        int count = file_read_extents(fd, start, end, &page);

        if (count <= 0)
            return count < 0 && lseek(fd, start, SEEK_HOLE) >= (int64_t)end;
        for (const struct fiemap_extent *extent = page.extents; count--; extent++) {
            if (extent->fe_logical > start || extent->fe_flags & FIEMAP_EXTENT_SHARED)
                return false;
            start = extent->fe_logical + extent->fe_length;
        }
    }
    return start >= end;
}

static bool splits_shared_block(int fd, uint64_t offset)
{
    struct file_extent_page page;

    return offset % PAGE_BYTES && file_read_extents(fd, offset, offset + 1, &page) > 0 &&
           page.extents[0].fe_flags & FIEMAP_EXTENT_SHARED;
}

/* Zeroing that keeps a range allocated frees it first, and then takes whole extents again. */
bool file_needs_space(int fd, const struct store_io *io)
{
    uint64_t end = io->offset + io->bytes;

    if (io->op == STORE_WRITE)
        return !owns_range(fd, io->offset, end);
    return io->keep_allocated || splits_shared_block(fd, io->offset) ||
           splits_shared_block(fd, end);
}
