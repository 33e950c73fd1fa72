#include "blockd/store/file/sync.h"

#include "blockd/store/file/store.h"
#include "common/lock.h"

static struct file_sync *sync_of(const struct store_io *io)
{
    return &file_store_of(io->store)->sync;
}

static void prepare(struct ring_op *op, struct io_uring_sqe *entry)
{
    io_uring_prep_fsync(entry, sync_of(CONTAINER_OF(op, struct store_io, ring_op))->fd,
                        IORING_FSYNC_DATASYNC);
}

static void completed(struct ring_op *op, const struct io_uring_cqe *result);

static void run(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    io->ring_op.prepare = prepare;
    io->ring_op.complete = completed;
    ring_queue(io->ring, &io->ring_op);
}

static void finish(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    sync_of(io)->done(io);
}

static void on_its_worker(struct store_io *io, const struct ring *here,
                          void (*step)(struct message *))
{
    if (io->ring == here)
        step(&io->message);
    else
        mailbox_post(&io->ring->mailbox, &io->message, step);
}

/* Notes the result of the sync that has finished, and moves the IOs that it covered to `covered`.
 * Returns the IO that is to run the next sync, or NULL. */
static struct store_io *pass_turn(struct file_sync *sync, int *status, struct list *covered)
{
    LOCKED(&sync->lock);

    *status = sync->failure = sync->failure ?: *status;
    list_move_all(covered, &sync->covered);
    sync->is_running = !list_is_empty(&sync->waiting);
    if (!sync->is_running)
        return NULL;
    struct store_io *next = list_first(&sync->waiting, struct store_io, message.link);
    list_remove(&next->message.link);
    list_move_all(&sync->covered, &sync->waiting);
    return next;
}

/* The IO that ran the sync completes last, because the store may be closed once all its IO has
 * completed. */
static void completed(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    struct list covered;

    if (file_store_retries(io, result->res)) {
        run(&io->message);
        return;
    }
    list_init(&covered);
    io->status = store_device_error(result->res);
    struct store_io *next = pass_turn(sync_of(io), &io->status, &covered);
    if (next)
        on_its_worker(next, io->ring, run);
    list_for_each (struct store_io, other, &covered, message.link) {
        list_remove(&other->message.link);
        other->status = io->status;
        on_its_worker(other, io->ring, finish);
    }
    finish(&io->message);
}

void file_sync_submit(struct store_io *io)
{
    struct file_sync *sync = sync_of(io);
    LOCKED(&sync->lock);

    if (sync->is_running)
        list_append(&sync->waiting, &io->message.link);
    else
        run(&io->message);
    sync->is_running = true;
}

void file_sync_init(struct file_sync *sync, int fd, void (*done)(struct store_io *io))
{
    *sync = (struct file_sync){fd, done, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&sync->waiting);
    list_init(&sync->covered);
}

void file_sync_done(struct file_sync *sync)
{
    close_fd(&sync->fd);
}
