/* `pool extract`: copies a volume or a snapshot into a sparse raw image. */
#include <string.h>
#include <sys/mman.h>

#include "cli/disk/commands.h"
#include "cli/disk/format.h"
#include "cli/disk/offline.h"
#include "cli/disk/path.h"
#include "cli/output/file.h"
#include "cli/output/progress.h"
#include "cli/output/table.h"
#include "cli/output/terminal.h"
#include "common/file.h"
#include "common/os/pages.h"
#include "common/zeros.h"

#define MAP_BYTES GIB
#define READ_BYTES MIB

enum {
    BLOCK_BYTES = 4096
};

struct buffers {
    uint8_t data[READ_BYTES];
    struct store_extent extents[STORE_MAX_EXTENTS];
};

struct extraction {
    bool salvages;
    struct disk_object object;
    struct store *store;
    struct ring ring;
    struct buffers *buffers;
    int fd;
    uint64_t data_bytes, lost_bytes;
    json_t *lost; /* the ranges, ascending */
    struct progress progress;
    struct error *error;
};

static uint64_t integer_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static int lose(struct extraction *job, uint64_t offset, uint64_t bytes, int cause)
{
    json_t *last = json_array_get(job->lost, json_array_size(job->lost) - 1);

    if (!job->salvages)
        return error_set(job->error, -EIO,
                         "cannot read %s at byte %ju: %s; --salvage copies what is left",
                         job->object.name, (uintmax_t)offset, strerror(-cause));
    job->lost_bytes += bytes;
    if (last && integer_in(last, "offset") + integer_in(last, "length") == offset)
        json_integer_set(json_object_get(last, "length"), integer_in(last, "length") + bytes);
    else if (json_array_append_new(job->lost, json_pack("{sI sI}", "offset", (json_int_t)offset,
                                                        "length", (json_int_t)bytes)) < 0)
        return error_set(job->error, -ENOMEM, "out of memory");
    return 0;
}

/* Writes the buffer, except for its blocks of zeros. */
static int write_sparsely(struct extraction *job, uint64_t offset, size_t bytes)
{
    const uint8_t *data = job->buffers->data;
    int r = 0;

    for (size_t start = 0, end; r == 0 && start < bytes; start = end + BLOCK_BYTES) {
        for (end = start; end < bytes && !is_all_zeros(data + end, BLOCK_BYTES);)
            end += BLOCK_BYTES;
        if (end > start)
            r = lseek(job->fd, offset + start, SEEK_SET) < 0
                    ? -errno
                    : write_whole(job->fd, data + start, end - start);
        job->data_bytes += end - start;
    }
    return output_file_explain(r, job->error);
}

/* Where a large read fails, it reads block by block, so that a bad sector costs one block. */
static int copy_range(struct extraction *job, uint64_t offset, uint64_t end)
{
    uint64_t careful_until = 0;
    int r = 0;

    while (r == 0 && offset < end) {
        uint32_t bytes = offset < careful_until ? BLOCK_BYTES : MIN(end - offset, READ_BYTES);
        struct store_io io = {STORE_READ, bytes, offset, .data = job->buffers->data};
        int status = store_run(job->store, &job->ring, &io);
        if (status < 0 && bytes > BLOCK_BYTES) {
            careful_until = offset + bytes;
            continue;
        }
        r = status < 0 ? lose(job, offset, bytes, status) : write_sparsely(job, offset, bytes);
        offset += bytes;
        progress_show(&job->progress, offset);
    }
    return r;
}

/* Copies what one map describes, and moves the offset past it. */
static int copy_next(struct extraction *job, uint64_t *offset)
{
    uint64_t left = job->object.size_bytes - *offset;
    struct store_io io = {STORE_MAP, MIN(left, MAP_BYTES), *offset, .data = job->buffers->extents};
    int r = store_run(job->store, &job->ring, &io);

    if (r < 0) {
        uint64_t bytes = MIN(left, DISK_LOST_UNIT_BYTES - *offset % DISK_LOST_UNIT_BYTES);
        *offset += bytes;
        return lose(job, io.offset, bytes, r);
    }
    for (uint32_t i = 0; r == 0 && i < io.extent_count; i++) {
        const struct store_extent *extent = &job->buffers->extents[i];
        if (!extent->is_hole)
            r = copy_range(job, *offset, *offset + extent->bytes);
        *offset += extent->bytes;
    }
    return r;
}

static int copy_all(struct extraction *job)
{
    uint64_t size_bytes = job->progress.total_bytes = job->object.size_bytes;
    int r = output_file_explain(ftruncate(job->fd, size_bytes) < 0 ? -errno : 0, job->error);

    for (uint64_t offset = 0; r == 0 && offset < size_bytes;) {
        r = copy_next(job, &offset);
        progress_show(&job->progress, offset);
    }
    progress_end(&job->progress);
    return r;
}

static int copy_from(struct extraction *job, struct disk *disk)
{
    int r = ring_init(&job->ring);

    if (r < 0)
        return error_set(job->error, -EIO, "cannot set up io_uring: %s", strerror(-r));
    job->buffers = pages_map(sizeof(*job->buffers));
    r = job->buffers ? disk_open_store(disk, job->object.name, &job->store) : -ENOMEM;
    if (r == 0) {
        r = copy_all(job);
        job->store->close(job->store);
    } else {
        r = error_set(job->error, -EIO, "cannot open %s: %s", job->object.name, strerror(-r));
    }
    ring_destroy(&job->ring);
    if (job->buffers)
        munmap(job->buffers, sizeof(*job->buffers));
    return r;
}

static int find_object(struct extraction *job, struct disk *disk, const char *id)
{
    if (disk_find(disk, id, &job->object) < 0)
        return error_set(job->error, -ENOENT,
                         "the pool has no '%s'; `berthctl pool contents` lists its IDs", id);
    if (job->object.is_damaged && !job->salvages)
        return error_set(job->error, -EUCLEAN,
                         "%s is damaged: a part of its map is lost; --salvage copies what is left",
                         id);
    return 0;
}

static void print_result(const struct invocation *call, const struct extraction *job)
{
    static const struct column columns[] = {
        {"LOST OFFSET", .key = "offset"}, {"LENGTH", .key = "length"}, {0}};
    char size[SIZE_TEXT_SIZE], data[SIZE_TEXT_SIZE];
    json_auto_t *result = json_pack("{sI sI sO}", "size_bytes", (json_int_t)job->object.size_bytes,
                                    "data_bytes", (json_int_t)job->data_bytes, "lost", job->lost);

    if (call->json)
        json_print(result);
    else if (job->lost_bytes)
        table_print(columns, job->lost);
    else
        terminal_note("extracted %s: %s, of which %s is data", job->object.name,
                      format_size(size, job->object.size_bytes),
                      format_size(data, job->data_bytes));
    fflush(stdout);
}

/* An image that is not known to be whole must not pass for one. */
static int judge(const struct extraction *job, const struct offline_pool *pool, const char *image)
{
    char lost[SIZE_TEXT_SIZE];

    if (job->lost_bytes)
        return error_set(job->error, -EUCLEAN, "%s is incomplete: it has zeros for %s that is lost",
                         image, format_size(lost, job->lost_bytes));
    if (pool->is_salvaged || job->object.is_damaged)
        return error_set(job->error, -EUCLEAN, "%s is from a damaged pool; check it before use",
                         image);
    return 0;
}

int extract_from_pool(struct invocation *call)
{
    const char *path = call->operands[0], *id = call->operands[1], *image = call->operands[2];
    AUTO(offline_close) struct offline_pool pool = {0};
    json_auto_t *lost = json_array();
    struct error *error = &call->error.message;
    struct extraction job = {switch_is_on(call, OPTION_SALVAGE), .lost = lost, .error = error};

    if (is_same_disk(path, image))
        return usage_error(call, "%s is the pool itself; name another file for the image", image);
    job.fd = require_unused_file(image, error)
                 ?: output_file_begin(image, switch_is_on(call, OPTION_FORCE), error);
    if (job.fd < 0)
        return job.fd;
    int r = offline_open(&pool, path, job.salvages ? DISK_SALVAGE : DISK_INSPECT, error)
                ?: find_object(&job, pool.disk, id) ?: copy_from(&job, pool.disk);
    r = output_file_end(job.fd, r, error);
    close_fd(&job.fd);
    if (r == 0)
        print_result(call, &job);
    return r ?: judge(&job, &pool, image);
}
