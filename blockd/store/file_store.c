/* IO on one volume's file, through the worker's ring. */
#include "blockd/store/file_store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>

#include "common/clock.h"
#include "common/pages.h"

enum {
    MAX_RETRIES = 16
};

/* An IO takes those of these steps that it needs, in this order. */
enum step {
    STEP_AWAIT_LOCK,
    STEP_SYNC_FIRST,
    STEP_TRANSFER,
    STEP_PUNCH,
    STEP_ALLOCATE, /* punching first works on filesystems that cannot zero a range in place */
    STEP_SYNC_LAST,
    STEP_DONE,
};

/* The kernel keeps a killed process's file, and so its lock, until the last IO on it has ended. */
static bool is_held(struct store *store)
{
    struct file_store *file = CONTAINER_OF(store, struct file_store, store);

    if (atomic_load(&file->is_locked))
        return false;
    if (flock(file->fd, LOCK_EX | LOCK_NB) < 0)
        return true;
    atomic_store(&file->is_locked, true);
    return false;
}

/* Through the page cache, a sync can report an earlier write's ENOSPC, so there it has to be a step
 * of its own for the two to be told apart. */
static bool write_includes_sync(const struct store_io *io)
{
    return io->op == STORE_WRITE && io->durable &&
           CONTAINER_OF(io->store, struct file_store, store)->direct;
}

static bool needs_step(const struct store_io *io, enum step step)
{
    bool thick = CONTAINER_OF(io->store, struct file_store, store)->thick;
    bool zeroes = io->op == STORE_ZERO && !(thick && io->is_discard);

    switch (step) {
    case STEP_AWAIT_LOCK:
        return is_held(io->store);
    case STEP_SYNC_FIRST:
        return io->op == STORE_FLUSH || io->flush_first;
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

static void prepare_transfer(const struct store_io *io, int fd, struct io_uring_sqe *entry)
{
    io_uring_prep_rw(io->op == STORE_READ ? IORING_OP_READ : IORING_OP_WRITE, entry, fd,
                     (char *)io->data + io->transferred, io->bytes - io->transferred,
                     io->offset + io->transferred);
    if (write_includes_sync(io))
        entry->rw_flags = RWF_DSYNC;
}

static void prepare_step(struct ring_op *op, struct io_uring_sqe *entry)
{
    const struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    int fd = CONTAINER_OF(io->store, struct file_store, store)->fd;
    static struct __kernel_timespec pause = {.tv_nsec = 20 * NS_PER_MS};

    switch (io->step) {
    case STEP_AWAIT_LOCK:
        io_uring_prep_timeout(entry, &pause, 0, 0);
        return;
    case STEP_TRANSFER:
        prepare_transfer(io, fd, entry);
        break;
    case STEP_PUNCH:
    case STEP_ALLOCATE:
        io_uring_prep_fallocate(
            entry, fd, FALLOC_FL_KEEP_SIZE | (io->step == STEP_PUNCH ? FALLOC_FL_PUNCH_HOLE : 0),
            io->offset, io->bytes);
        break;
    default:
        io_uring_prep_fsync(entry, fd, IORING_FSYNC_DATASYNC);
    }
    if (io->retries)
        entry->flags |= IOSQE_ASYNC;
}

static void go_on_from(struct store_io *io, enum step step)
{
    while (!needs_step(io, step))
        step++;
    io->step = step;
    if (step == STEP_DONE)
        io->done(io, 0);
    else
        ring_queue(io->ring, &io->ring_op);
}

/* A write that includes a sync does not tell which half failed. */
static bool may_be_failed_sync(const struct store_io *io, int status)
{
    if (io->step == STEP_TRANSFER)
        return write_includes_sync(io) && status != -ENOSPC && status != -EDQUOT;
    return io->step == STEP_SYNC_FIRST || io->step == STEP_SYNC_LAST;
}

static void step_completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    bool transfer = io->step == STEP_TRANSFER;
    int status = transfer && result->res == 0 ? -ENODATA : result->res;

    /* io_uring first tries without blocking, and sometimes reports that this did not work instead
     * of trying again itself. A retry goes straight to one of its threads, which can block. */
    if (io->step == STEP_AWAIT_LOCK ||
        ((status == -EAGAIN || status == -EINTR) && io->retries++ < MAX_RETRIES)) {
        go_on_from(io, io->step);
    } else if (status < 0) {
        io->sync_failed = may_be_failed_sync(io, status);
        io->done(io, status);
    } else if (transfer && (io->transferred += status) < io->bytes) {
        go_on_from(io, STEP_TRANSFER);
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
    if (io->op == STORE_MAP) {
        mapper_submit(CONTAINER_OF(store, struct file_store, store)->mapper, io);
        return;
    }
    io->ring_op.prepare = prepare_step;
    io->ring_op.complete = step_completed;
    go_on_from(io, STEP_AWAIT_LOCK);
}

/* Returns where the extent at `start` ends. Data grows to whole pages, so that extents stay aligned
 * to the volume's blocks, and are not empty even if a hole is punched between the two seeks. */
static int64_t find_extent(int fd, int64_t start, bool *is_hole)
{
    int64_t data = lseek(fd, start, SEEK_DATA);

    if (data < 0 && errno != ENXIO)
        return -errno;
    int64_t hole_end = data < 0 ? INT64_MAX : data - data % PAGE_BYTES;
    *is_hole = hole_end > start;
    if (*is_hole)
        return hole_end;
    int64_t hole = lseek(fd, data, SEEK_HOLE);
    return hole < 0 ? -errno : roundup(MAX(hole, data + 1), PAGE_BYTES);
}

static int map_extents(struct store_io *io)
{
    int fd = CONTAINER_OF(io->store, struct file_store, store)->fd;
    int64_t start = io->offset, end = io->offset + io->bytes;
    struct store_extent *extents = io->data;
    uint32_t most = io->first_extent_only ? 1 : STORE_MAX_EXTENTS;

    for (io->extent_count = 0; start < end && io->extent_count < most;) {
        struct store_extent *extent = &extents[io->extent_count++];
        int64_t next = find_extent(fd, start, &extent->is_hole);
        if (next < 0)
            return next;
        extent->bytes = MIN(next, end) - start;
        start = next;
    }
    return 0;
}

static int sync_store(struct store *store)
{
    return fdatasync(CONTAINER_OF(store, struct file_store, store)->fd) < 0 ? -errno : 0;
}

static void close_store(struct store *store)
{
    struct file_store *file = CONTAINER_OF(store, struct file_store, store);

    close(file->fd);
    free(file);
}

int file_store_new(int fd, bool direct, bool thick, struct mapper *mapper, struct store **store)
{
    struct file_store *file = malloc(sizeof(*file));

    if (!file) {
        close(fd);
        return -ENOMEM;
    }
    *file = (struct file_store){.store = {submit, is_held, sync_store, close_store, map_extents},
                                .fd = fd,
                                .direct = direct,
                                .thick = thick,
                                .mapper = mapper};
    *store = &file->store;
    is_held(*store);
    return 0;
}
