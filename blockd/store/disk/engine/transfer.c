#include <fcntl.h>
#include <sys/uio.h>

#include "blockd/store/device_queue.h"
#include "blockd/store/disk/engine/state.h"

enum {
    INTERRUPTIONS_MAX = 16
};

static bool is_synced_by_linux(const struct transfer *transfer)
{
    return transfer->kind == TRANSFER_DURABLE_WRITE && transfer->disk->device.is_direct;
}

/* io_uring runs flushes and punches on its own threads anyway, and a write to the page cache does
 * not wait for the disk. */
static bool is_counted(const struct transfer *transfer)
{
    return transfer->disk->queue && transfer->task.status == 0 &&
           transfer->kind != TRANSFER_FLUSH && transfer->kind != TRANSFER_PUNCH &&
           (transfer->kind == TRANSFER_READ || transfer->disk->device.is_direct);
}

/* Linux splits a transfer at most into pages. */
static uint32_t most_requests(const struct transfer *transfer)
{
    return device_requests(transfer->bytes, BLOCK_BYTES);
}

static void leave_queue(const struct transfer *transfer, int result)
{
    struct disk *disk = transfer->disk;

    device_queue_leave(disk->queue, most_requests(transfer), transfer->task.began);
    if (result > 0 && disk->device.is_direct)
        device_queue_note_answer(disk->queue, transfer->task.began);
}

void transfer_prepare(struct ring_op *op, struct io_uring_sqe *entry)
{
    struct transfer *transfer = CONTAINER_OF(op, struct transfer, task.op);
    const struct device *device = &transfer->disk->device;

    transfer->doubts_before = RELAXED_LOAD(&transfer->disk->cache_doubts);
    transfer->task.status = RELAXED_LOAD(&transfer->disk->failure);
    if (transfer->task.status < 0)
        io_uring_prep_nop(entry);
    else if (transfer->kind == TRANSFER_FLUSH)
        io_uring_prep_fsync(entry, device->plain_fd, IORING_FSYNC_DATASYNC);
    else if (transfer->kind == TRANSFER_PUNCH)
        io_uring_prep_fallocate(entry, device->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                transfer->offset, transfer->bytes);
    else
        io_uring_prep_rw(transfer->kind == TRANSFER_READ ? IORING_OP_READ : IORING_OP_WRITE, entry,
                         device->fd, transfer->data, transfer->bytes, transfer->offset);
    if (transfer->task.status == 0 && is_synced_by_linux(transfer))
        entry->rw_flags = RWF_DSYNC;
    if (is_counted(transfer))
        transfer->task.began =
            device_queue_enter(transfer->disk->queue, most_requests(transfer),
                               device_stamp_at(ring_coarse_ns(transfer->task.ring)), entry);
    /* io_uring first tries without blocking, and sometimes reports that attempt's failure. */
    if (transfer->interruptions)
        entry->flags |= IOSQE_ASYNC;
}

/* On a disk without FUA, a durable write flushes the whole cache. So its failure may have lost
 * other writes. The durable ones that are under way are repeated; the others cannot be. */
static void doubt_cache(struct disk *disk, int status)
{
    disk->cache_doubts++;
    LOCKED(&disk->lock);
    if (!list_is_empty(&disk->watched_stores) || disk->checkpoint.has_cached_pages)
        disk_fail_locked(disk, status, "cannot write durably");
}

static int take_failure(struct transfer *transfer, int status)
{
    if (status != -ENOSPC && is_synced_by_linux(transfer))
        doubt_cache(transfer->disk, status);
    if (!transfer->retries)
        return status;
    transfer->retries--;
    return 1;
}

/* If the pool has stopped, a failed flush may be the cause, and the repeat fails. */
static bool is_in_doubt(const struct transfer *transfer)
{
    struct disk *disk = transfer->disk;

    return is_synced_by_linux(transfer) &&
           (transfer->doubts_before != RELAXED_LOAD(&disk->cache_doubts) ||
            RELAXED_LOAD(&disk->failure));
}

/* Returns 1 if the transfer has to go on. */
static int take_result(struct transfer *transfer, int result)
{
    if (result == -EAGAIN || result == -EINTR || (result > 0 && is_in_doubt(transfer)))
        return transfer->interruptions++ < INTERRUPTIONS_MAX ? 1 : -EIO;
    if (result < 0)
        return take_failure(transfer, result == -EDQUOT ? -ENOSPC : store_device_error(result));
    if (transfer->kind == TRANSFER_FLUSH || transfer->kind == TRANSFER_PUNCH ||
        (uint32_t)result == transfer->bytes)
        return 0;
    transfer->data = (char *)transfer->data + result;
    transfer->offset += result;
    transfer->bytes -= result;
    return result ? 1 : STORE_DAMAGED;
}

static void complete(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct transfer *transfer = CONTAINER_OF(op, struct transfer, task.op);
    struct task *task = &transfer->task;

    if (is_counted(transfer))
        leave_queue(transfer, result->res);
    task->status = task->status ?: take_result(transfer, result->res);
    /* In the page cache, one write's sync could take the error of another write. */
    bool needs_flush = task->status == 0 && transfer->kind == TRANSFER_DURABLE_WRITE &&
                       !transfer->disk->device.is_direct;
    if (task->status > 0)
        transfer_start(transfer);
    else if (!needs_flush || !flush_wait(transfer->disk, task))
        task->resume(task);
}

void transfer_start(struct transfer *transfer)
{
    transfer->task.op.prepare = transfer_prepare;
    transfer->task.op.complete = complete;
    ring_queue(transfer->task.ring, &transfer->task.op);
}

void transfer_start_last(struct transfer *transfer,
                         void (*prepare)(struct ring_op *, struct io_uring_sqe *))
{
    transfer->task.op = (struct ring_op){.prepare = prepare, .complete = complete};
    ring_queue_last(transfer->task.ring, &transfer->task.op);
}

void transfer_begin(struct disk *disk, struct ring *ring, struct transfer *transfer)
{
    task_for_waiting(&transfer->task, ring);
    transfer->disk = disk;
    transfer_start(transfer);
}

int transfer_run_all(struct disk *disk, struct ring *ring, struct transfer *transfers, size_t count)
{
    int r = 0;

    for (size_t i = 0; i < count; i++)
        transfer_begin(disk, ring, &transfers[i]);
    for (size_t i = 0; i < count; i++) {
        int status = task_wait(&transfers[i].task);
        r = r ?: status;
    }
    return r;
}

int transfer_run(struct disk *disk, struct ring *ring, struct transfer transfer)
{
    return transfer_run_all(disk, ring, &transfer, 1);
}

static void end_flush(struct task *task)
{
    struct disk *disk = CONTAINER_OF(task, struct disk, flusher.transfer.task);

    if (task->status < 0)
        disk_fail(disk, task->status, "cannot flush");
    batcher_end_round(&disk->flusher.batcher, task->ring, task->ticket);
}

static void begin_flush_locked(struct disk *disk, struct ring *ring)
{
    struct flusher *flusher = &disk->flusher;

    flusher->transfer = (struct transfer){
        {.ring = ring, .resume = end_flush, .ticket = ++flusher->begun},
        disk,
        .kind = TRANSFER_FLUSH,
    };
    transfer_start(&flusher->transfer);
}

void flusher_init(struct disk *disk)
{
    batcher_init(&disk->flusher.batcher, disk, begin_flush_locked);
}

bool flush_wait(struct disk *disk, struct task *task)
{
    LOCKED(&disk->lock);

    return batcher_wait_locked(&disk->flusher.batcher, task, disk->flusher.begun + 1);
}

int flush_run(struct disk *disk, struct ring *ring)
{
    struct task task;

    return flush_wait(disk, task_for_waiting(&task, ring)) ? task_wait(&task) : task.status;
}
