/* Where a file has data, found in a time that does not grow with the file's fragments. */
#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "blockd/store/file/store.h"
#include "common/os/pages.h"

enum {
    /* One answer describes at most this many of the filesystem's extents. */
    FRAGMENTS_IN_AN_ANSWER = 2048,
    LARGE_EXTENT_BYTES = 16 * MIB,
};

int file_read_extents(int fd, uint64_t start, uint64_t end, struct file_extent_page *page)
{
    *page = (struct file_extent_page){
        .request = {start, end - start, .fm_extent_count = FILE_FRAGMENTS_AT_ONCE}};
    return ioctl(fd, FS_IOC_FIEMAP, page) < 0 ? -errno : (int)page->request.fm_mapped_extents;
}

int file_list_fragments(int fd, uint64_t start, uint64_t end, struct file_fragments *fragments)
{
    struct file_extent_page page;
    int count = file_read_extents(fd, start, end, &page);

    if (count < 0)
        return count;
    *fragments = (struct file_fragments){count, start, .written_end = start};
    for (unsigned i = 0; i < fragments->count; i++) {
        const struct fiemap_extent *extent = &page.extents[i];

        fragments->end = extent->fe_logical + extent->fe_length;
        fragments->small_unwritten_count +=
            extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN && extent->fe_length < LARGE_EXTENT_BYTES;
        if (extent->fe_logical <= fragments->written_end &&
            !(extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN)) {
            fragments->written_end = fragments->end;
            fragments->written_count++;
        }
    }
    return 0;
}

struct search {
    int fd;
    int64_t end;
    bool may_miss_holes;
    int fragments_left;
};

/* SEEK_HOLE passes over all fragments up to the next hole, however far that is. FIEMAP can be
 * bounded, but does not know what is only in the page cache. So it is trusted only for data. */
static int64_t find_end_of_data(struct search *search, int64_t data)
{
    struct file_fragments fragments = {0};

    if (file_list_fragments(search->fd, data, search->end, &fragments) == 0 &&
        fragments.written_count) {
        search->fragments_left -= fragments.written_count;
        return fragments.written_end;
    }
    int64_t hole = lseek(search->fd, data, SEEK_HOLE);
    return hole < 0 ? -errno : hole;
}

/* SEEK_DATA likewise passes over all unwritten fragments. Where there are many in a row, it is
 * quicker, and always safe, to call them data. Returns their end, or 0. */
static int64_t find_end_of_clutter(struct search *search, int64_t start)
{
    struct file_fragments fragments = {0};

    if (!search->may_miss_holes ||
        file_list_fragments(search->fd, start, INT64_MAX, &fragments) < 0 ||
        fragments.small_unwritten_count < FILE_FRAGMENTS_AT_ONCE)
        return 0;
    search->fragments_left -= fragments.count;
    return roundup(fragments.end, PAGE_BYTES);
}

/* Returns where the extent at `start` ends. Data extents are rounded out to whole pages, so that
 * they stay aligned to the volume's blocks, and are not empty even if a hole is punched between the
 * two calls. */
static int64_t find_extent(struct search *search, int64_t start, bool *is_hole)
{
    int64_t clutter_end = find_end_of_clutter(search, start);

    if (clutter_end)
        return clutter_end;
    int64_t data = lseek(search->fd, start, SEEK_DATA);
    if (data < 0 && errno != ENXIO)
        return -errno;
    int64_t hole_end = data < 0 ? INT64_MAX : data - data % PAGE_BYTES;
    *is_hole = hole_end > start;
    search->fragments_left--;
    if (*is_hole)
        return hole_end;
    int64_t end = find_end_of_data(search, data);
    return end < 0 ? end : roundup(MAX(end, data + 1), PAGE_BYTES);
}

int file_map_extents(int fd, struct store_io *io, bool may_miss_holes)
{
    struct search search = {fd, io->offset + io->bytes, may_miss_holes, FRAGMENTS_IN_AN_ANSWER};
    struct store_extent *extents = io->data;
    uint32_t most = io->first_extent_only ? 1 : STORE_MAX_EXTENTS, count = 0;

    for (int64_t start = io->offset; start < search.end && search.fragments_left > 0;) {
        bool is_hole = false;
        int64_t next = find_extent(&search, start, &is_hole);
        bool is_new = !count || extents[count - 1].is_hole != is_hole;

        if (next < 0)
            return next;
        if (is_new && count == most)
            break;
        if (is_new)
            extents[count++] = (struct store_extent){.is_hole = is_hole};
        extents[count - 1].bytes += MIN(next, search.end) - start;
        start = next;
    }
    io->extent_count = count;
    return 0;
}

uint64_t file_skip_holes(int fd, uint64_t offset)
{
    int64_t data = lseek(fd, offset, SEEK_DATA);

    if (data < 0)
        return errno == ENXIO ? UINT64_MAX : offset;
    return data - data % PAGE_BYTES;
}
