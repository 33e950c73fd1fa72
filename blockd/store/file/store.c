/* IO on one volume's file, through the worker's ring. */
#include "blockd/store/file/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "blockd/store/pool.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    READ_AHEAD_BYTES = 128 * 1024
};

/* An IO goes through these steps in order, and skips the steps that it does not need. */
enum step {
    STEP_AWAIT_LOCK,
    STEP_REPORT_DAMAGE,
    STEP_SYNC_FIRST,
    STEP_AWAIT_RIVALS,
    STEP_TRANSFER,
    STEP_PUNCH,
    STEP_ALLOCATE, /* punching first works on filesystems that cannot zero a range in place */
    STEP_SYNC_LAST,
    STEP_DONE,
};

/* The kernel keeps a killed process's file, and so its lock, until the last IO on it has ended. */
static bool is_held(struct store *store)
{
    struct file_store *file = file_store_of(store);

    if (atomic_load(&file->is_locked))
        return false;
    if (flock(file->fd, LOCK_EX | LOCK_NB) < 0)
        return true;
    atomic_store(&file->is_locked, true);
    return false;
}

/* The file is damaged if it has been removed, if it ends before `end`, or if it is shorter than it
 * has been. */
static bool is_damaged(struct file_store *file, uint64_t end)
{
    uint64_t longest_bytes = atomic_load(&file->longest_bytes);
    struct statx status;

    /* AT_STATX_DONT_SYNC avoids a call to a file server. An error is ignored here, because a
     * filesystem that has shut down fails the IO itself. */
    if (statx(file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_NLINK, &status) <
        0)
        return false;
    if (status.stx_size < MAX(end, longest_bytes) || (file->had_name && !status.stx_nlink))
        return true;
    atomic_store(&file->longest_bytes, status.stx_size);
    return false;
}

/* A write beyond the end of a truncated file would fill the gap with zeros, and a write to a
 * removed file would be lost. Checking before every IO would cost too much. So the file is checked
 * once per kernel tick, and before any IO that could restore its old size. */
static bool finds_damage(const struct store_io *io)
{
    struct file_store *file = file_store_of(io->store);
    uint64_t end = io->op == STORE_FLUSH ? 0 : io->offset + io->bytes;
    uint64_t now_ns = ring_coarse_ns(io->ring);

    if (now_ns == atomic_load(&file->checked_at_ns) && end < atomic_load(&file->longest_bytes))
        return false;
    bool is_found = is_damaged(file, end);
    atomic_store(&file->checked_at_ns, is_found ? 0 : now_ns);
    return is_found;
}

static bool minds_rivals(const struct store_io *io)
{
    const struct file_store *file = file_store_of(io->store);

    return io->op == STORE_WRITE && file->config.direct && file->config.splits_shared_blocks &&
           file_rivals_may_meet(&file->rivals, io);
}

static bool uses_page_cache(const struct store_io *io)
{
    const struct file_store *file = file_store_of(io->store);

    return !file->config.direct || (io->op == STORE_WRITE && file->config.splits_shared_blocks &&
                                    file_rivals_is_cached(&file->rivals, io));
}

/* With the page cache, a sync can report the failure of an earlier write, so the sync has to be a
 * separate step. */
static bool write_includes_sync(const struct store_io *io)
{
    return io->op == STORE_WRITE && io->durable && !uses_page_cache(io);
}

static bool needs_step(struct store_io *io, enum step step)
{
    bool thick = file_store_of(io->store)->config.thick;
    bool zeroes = io->op == STORE_ZERO && !(thick && io->is_discard);

    switch (step) {
    case STEP_AWAIT_LOCK:
        return is_held(io->store);
    case STEP_REPORT_DAMAGE:
        return finds_damage(io);
    case STEP_SYNC_FIRST:
        return io->op == STORE_FLUSH || io->flush_first;
    case STEP_AWAIT_RIVALS:
        return minds_rivals(io) && file_rivals_enter(&file_store_of(io->store)->rivals, io);
    case STEP_TRANSFER:
        return io->op == STORE_READ || io->op == STORE_WRITE;
    case STEP_PUNCH:
        return zeroes;
    case STEP_ALLOCATE:
        return zeroes && (io->keep_allocated || thick);
    case STEP_SYNC_LAST:
        return (io->op == STORE_ZERO || io->op == STORE_WRITE) && io->durable &&
               !write_includes_sync(io);
    default:
        return true;
    }
}

/* In a fragmented file, each block may need a request of its own. The page cache is taken to read
 * ahead by as much as it does by default. */
static uint32_t most_requests(const struct store_io *io)
{
    const struct file_store_config *config = &file_store_of(io->store)->config;

    return device_requests(io->bytes, config->direct ? config->block_bytes : READ_AHEAD_BYTES);
}

/* A hole reads as zeros without the disk. */
static bool has_been_to_disk(const struct store_io *io)
{
    return !uses_page_cache(io) && (io->op == STORE_WRITE || *(const uint64_t *)io->data);
}

/* A write to the page cache does not wait for the disk. On a thread, it could wait for another
 * file's, since io_uring's threads do such writes one at a time for each of 64 groups of files. */
static bool is_counted(const struct store_io *io)
{
    const struct file_store_config *config = &file_store_of(io->store)->config;

    return config->queue && (config->direct || io->op == STORE_READ);
}

static void leave_queue(const struct store_io *io, int status)
{
    const struct file_store_config *config = &file_store_of(io->store)->config;

    if (!is_counted(io))
        return;
    device_queue_leave(config->queue, most_requests(io), io->began);
    if (!device_queue_needs_answer(config->queue, io->began))
        return;
    if (status > 0 && has_been_to_disk(io))
        device_queue_note_answer(config->queue, io->began);
    else
        file_prober_ask(config->prober);
}

static void prepare_transfer(struct store_io *io, int fd, struct io_uring_sqe *entry)
{
    struct device_queue *queue = file_store_of(io->store)->config.queue;

    io_uring_prep_rw(io->op == STORE_READ ? IORING_OP_READ : IORING_OP_WRITE, entry, fd,
                     (char *)io->data + io->transferred, io->bytes - io->transferred,
                     io->offset + io->transferred);
    if (write_includes_sync(io))
        entry->rw_flags = RWF_DSYNC;
    if (is_counted(io))
        io->began = device_queue_enter(queue, most_requests(io),
                                       device_stamp_at(ring_coarse_ns(io->ring)), entry);
}

/* A thick volume is zeroed in parts, so that it never lacks much of its space. */
static uint32_t bytes_to_zero(const struct store_io *io)
{
    uint32_t left = io->bytes - io->transferred;

    return file_store_of(io->store)->config.thick ? MIN(left, POOL_LENT_BYTES) : left;
}

static void prepare_step(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    int fd = file_store_of(io->store)->fd;
    static struct __kernel_timespec pause = {.tv_nsec = 20 * NS_PER_MS},
                                    short_pause = {.tv_nsec = 200 * NS_PER_US};

    switch (io->step) {
    case STEP_AWAIT_LOCK:
    case STEP_AWAIT_RIVALS:
        io_uring_prep_timeout(entry, io->step == STEP_AWAIT_LOCK ? &pause : &short_pause, 0, 0);
        return;
    case STEP_REPORT_DAMAGE:
        io_uring_prep_nop(entry);
        return;
    case STEP_TRANSFER:
        prepare_transfer(io, fd, entry);
        break;
    default:
        io_uring_prep_fallocate(
            entry, fd, FALLOC_FL_KEEP_SIZE | (io->step == STEP_PUNCH ? FALLOC_FL_PUNCH_HOLE : 0),
            io->offset + io->transferred, bytes_to_zero(io));
    }
    /* A retry goes straight to one of io_uring's threads, which can block. */
    if (io->retries)
        entry->flags |= IOSQE_ASYNC;
}

static void step_completed(struct ring_op *op, const struct io_uring_cqe *result);

static void go_on_from(struct store_io *io, enum step step)
{
    while (!needs_step(io, step))
        step++;
    io->step = step;
    if (step == STEP_DONE) {
        io->done(io, 0);
    } else if (step == STEP_SYNC_FIRST || step == STEP_SYNC_LAST) {
        file_sync_submit(io);
    } else {
        io->ring_op.prepare = prepare_step;
        io->ring_op.complete = step_completed;
        ring_queue(io->ring, &io->ring_op);
    }
}

static void sync_completed(struct store_io *io)
{
    io->sync_failed = io->status < 0;
    if (io->sync_failed)
        io->done(io, io->status);
    else
        go_on_from(io, io->step + 1);
}

/* A write that includes a sync does not tell which half failed. */
static bool may_be_failed_sync(const struct store_io *io, int status)
{
    return io->step == STEP_TRANSFER && write_includes_sync(io) && status != -ENOSPC &&
           status != -EDQUOT;
}

static void step_completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    bool transfer = io->step == STEP_TRANSFER;
    bool has_no_data = io->step == STEP_REPORT_DAMAGE || (transfer && result->res == 0);
    int status = has_no_data ? STORE_DAMAGED : store_device_error(result->res);

    if (transfer)
        leave_queue(io, status);
    if (io->step == STEP_AWAIT_LOCK || io->step == STEP_AWAIT_RIVALS ||
        file_store_retries(io, status) ||
        (transfer && status > 0 && (io->transferred += status) < io->bytes)) {
        go_on_from(io, io->step);
        return;
    }
    if (transfer && minds_rivals(io))
        file_rivals_leave(&file_store_of(io->store)->rivals, io);
    if (status < 0) {
        io->sync_failed = has_no_data || may_be_failed_sync(io, status);
        io->done(io, status);
    } else if (io->step == STEP_ALLOCATE && (io->transferred += bytes_to_zero(io)) < io->bytes) {
        go_on_from(io, STEP_PUNCH);
    } else {
        go_on_from(io, io->step + 1);
    }
}

static void submit(struct store *store, struct ring *ring, struct store_io *io)
{
    io->ring = ring;
    io->store = store;
    io->transferred = io->retries = 0;
    io->sync_failed = false;
    list_init(&io->rival_link);
    if (io->op == STORE_MAP || io->only_asks)
        extent_thread_submit(file_store_of(store)->config.extent_thread, io);
    else
        go_on_from(io, STEP_AWAIT_LOCK);
}

static int map_extents(struct store_io *io)
{
    struct file_store *file = file_store_of(io->store);

    if (io->only_asks)
        return file_needs_space(file->fd, io) ? -ENOSPC : 0;
    int r = file_map_extents(file->fd, io, true);
    if (r < 0)
        return r;
    /* If the file has been truncated, its missing end has looked like a hole. */
    io->sync_failed = is_damaged(file, io->offset + io->bytes);
    return io->sync_failed ? STORE_DAMAGED : 0;
}

static uint64_t skip_holes(struct store *store, uint64_t offset)
{
    return file_skip_holes(file_store_of(store)->fd, offset);
}

static int sync_store(struct store *store)
{
    return fdatasync(file_store_of(store)->fd) < 0 ? -errno : 0;
}

static void close_store(struct store *store)
{
    struct file_store *file = file_store_of(store);

    file_sync_done(&file->sync);
    close(file->fd);
    free(file);
}

int file_store_new(int given_fd, const struct file_store_config *config, struct store **store)
{
    AUTO(close_fd) int fd = given_fd, sync_fd = reopen_file(fd, O_RDONLY);
    struct stat status;

    if (sync_fd < 0 || fstat(fd, &status) < 0)
        return sync_fd < 0 ? sync_fd : -errno;
    struct file_store *file = malloc(sizeof(*file));
    if (!file)
        return -ENOMEM;
    *file = (struct file_store){
        .store = {submit, is_held, sync_store, .close = close_store, .map = map_extents,
                  .skip_holes = skip_holes},
        .config = *config,
        .fd = move_fd(&fd),
        .had_name = status.st_nlink > 0,
        .longest_bytes = status.st_size,
    };
    file_sync_init(&file->sync, move_fd(&sync_fd), sync_completed);
    file_rivals_init(&file->rivals, config->block_bytes);
    *store = &file->store;
    is_held(*store);
    return 0;
}
