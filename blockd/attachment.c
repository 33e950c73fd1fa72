/* An IO is checked, and then waits for two things: for earlier IO that it conflicts with to end,
 * and for the throttle to let it pass. It takes its place in both queues on arrival, so that the
 * writes of a volume's two writers leave the throttle in the order in which they came. It then
 * goes on in io_slices.c. */
#include "blockd/attachment.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "blockd/io_slices.h"
#include "blockd/session.h"
#include "common/log_limit.h"

static bool is_ordered(const struct io *io)
{
    return store_op_changes(io->request.op) || io->request.op == STORE_MAP;
}

/* While an IO is in the store, its `request` describes only the present slice. */
static uint64_t start_of(const struct io *io)
{
    return io->request.offset - io->throttled.request.done_bytes;
}

static uint64_t end_of(const struct io *io)
{
    return start_of(io) + (io_moves_data(io) ? io->throttled.request.bytes : io->request.bytes);
}

/* Whether two IOs have to run one after the other, in the order of their arrival.
 *
 * That holds for changes to overlapping ranges. A client that has lost a path sends its writes
 * again, or gives up on them and writes newer data, while the old writes may still be in the store.
 *
 * It also holds for any two queries of extents (STORE_MAP), and any two zeroings. QoS charges each
 * as one operation however long it takes, so a flood of them must not fill the disk's queue. */
static inline bool must_run_in_order(const struct io *a, const struct io *b)
{
    if (a->request.op == STORE_MAP || b->request.op == STORE_MAP)
        return a->request.op == b->request.op;
    return (a->request.op == STORE_ZERO && b->request.op == STORE_ZERO) ||
           (start_of(a) < end_of(b) && start_of(b) < end_of(a));
}

static bool has_failed(struct volume *volume)
{
    return atomic_load_explicit(&volume->failed, memory_order_relaxed);
}

/* Only one flush runs at a time, so that a flood of them cannot fill the disk's queue either. It
 * completes all the flushes that were waiting when it began, and none that come later. */
static void start_flushes(struct attachment *attachment)
{
    if (!list_is_empty(&attachment->running_flushes) || list_is_empty(&attachment->next_flushes))
        return;
    list_move_all(&attachment->running_flushes, &attachment->next_flushes);
    io_send_to_store(attachment, list_first(&attachment->running_flushes, struct io, link));
}

static void flush_done(struct store_io *request, int status)
{
    struct attachment *attachment = CONTAINER_OF(request, struct io, request)->attachment;
    bool sync_failed = request->sync_failed;
    struct list covered;

    io_leave_store(attachment, CONTAINER_OF(request, struct io, request));
    list_init(&covered);
    list_move_all(&covered, &attachment->running_flushes);
    start_flushes(attachment);
    list_for_each (struct io, io, &covered, link) {
        io->request.sync_failed = sync_failed;
        io_finish(&io->request, status);
    }
}

static void run(struct attachment *attachment, struct io *io)
{
    if (io->request.op != STORE_FLUSH) {
        io_send_to_store(attachment, io);
        return;
    }
    io->request.done = flush_done;
    list_append(&attachment->next_flushes, &io->link);
    start_flushes(attachment);
}

static void resume(struct throttled *throttled)
{
    struct io *io = CONTAINER_OF(throttled, struct io, throttled);

    io_end_throttled(io);
    if (io->blockers)
        return;
    if (io_is_unwanted(io))
        io_finish(&io->request, IO_DROPPED);
    else
        run(io->attachment, io);
}

/* Never finishes the IO itself, so it is safe to call while iterating over the attachment's IO. */
static void unblock(struct attachment *attachment, struct io *io)
{
    if (!list_is_empty(&io->throttled_link))
        return;
    if (io_is_unwanted(io)) {
        throttle_defer(attachment->port, &io->throttled);
        io_begin_throttled(attachment, io);
    } else {
        run(attachment, io);
    }
}

static void enter_order(struct attachment *attachment, struct io *io)
{
    if (overlap_filter_count(&attachment->overlaps, &io->request, 1)) {
        list_for_each (struct io, earlier, &attachment->ordered, link)
            io->blockers += must_run_in_order(earlier, io);
    }
    list_append(&attachment->ordered, &io->link);
    attachment->waiting += io->blockers > 0;
}

/* The IO that leaves has started. So any IO that conflicts with it arrived later, and has counted
 * it among its `blockers`. */
static void leave_order(struct attachment *attachment, struct io *io)
{
    list_remove(&io->link);
    overlap_filter_count(&attachment->overlaps, &io->request, -1);
    if (!attachment->waiting)
        return;
    list_for_each (struct io, later, &attachment->ordered, link) {
        if (must_run_in_order(io, later) && --later->blockers == 0) {
            attachment->waiting--;
            unblock(attachment, later);
        }
    }
}

/* The kernel reports a lost write only once, so the next flush would wrongly succeed. */
void volume_fail(struct volume *volume, int status)
{
    if (atomic_exchange(&volume->lost_writes, true))
        return;
    log_error("volume %s may have lost writes and has been stopped: %s; repair its pool, detach "
              "it, and run `berthctl volume clear-failure`",
              volume->id,
              status == STORE_DAMAGED ? "a part of its data is gone" : strerror(-status));
    mailbox_wake(volume->alarm);
}

static void prepare_pause(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    static struct __kernel_timespec pause = {.tv_nsec = NS_PER_MS};

    io_uring_prep_timeout(entry, &pause, 0, 0);
}

static void end_pause(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct store_io *request = CONTAINER_OF(op, struct store_io, ring_op);

    io_finish(request, request->status);
}

/* Holds back the answer until the volume's failure has been stored. Otherwise a crash could erase a
 * failure that the client has been told of, and the client's next flush would succeed. */
RARELY_CALLED static bool awaits_record(struct io *io, int status)
{
    struct volume *volume = io->attachment->volume;
    struct store_io *request = &io->request;

    if (status < 0 && status != STORE_TAKEN_OVER && request->sync_failed)
        volume_fail(volume, status);
    if (!atomic_load(&volume->lost_writes) || has_failed(volume))
        return false;
    request->status = status;
    request->ring_op = (struct ring_op){.prepare = prepare_pause, .complete = end_pause};
    ring_queue(io->attachment->port->ring, &request->ring_op);
    return true;
}

RARELY_CALLED static int translate_failure(struct attachment *attachment, int status)
{
    struct volume *volume = attachment->volume;

    if (status == STORE_TAKEN_OVER)
        return -EIO;
    if (has_failed(volume))
        return -EREMOTEIO;
    bool lacks_space = status == -ENOSPC || status == -EDQUOT;
    bool *has_logged =
        lacks_space ? &attachment->has_logged_no_space : &attachment->has_logged_failure;
    /* A tenant can run out of space at will, and must not crowd out a disk's errors by that. */
    if (!*has_logged)
        log_error_about(lacks_space ? attachment->session->tenant_id : "failed IO",
                        "IO on volume %s failed: %s", volume->id, strerror(-status));
    *has_logged = true;
    return lacks_space ? -ENOSPC : -EREMOTEIO;
}

void io_finish(struct store_io *request, int status)
{
    struct io *io = CONTAINER_OF(request, struct io, request);
    struct attachment *attachment = io->attachment;
    int64_t now_ns = attachment->port->now_ns;

    if ((status < 0 || RELAXED_LOAD(&attachment->volume->lost_writes)) && awaits_record(io, status))
        return;
    if (status != IO_DROPPED)
        io_stats_record(&attachment->stats, io->throttled.request.lane, io->throttled.request.bytes,
                        io->throttled_ns, now_ns - io->arrived_ns, now_ns);
    if (status < 0)
        status = translate_failure(attachment, status);
    else if (status == IO_DROPPED || has_failed(attachment->volume))
        status = atomic_load(&attachment->has_moved) ? -EIO : -EREMOTEIO;
    if (is_ordered(io))
        leave_order(attachment, io);
    io->attachment = NULL;
    io->done(io, status);
    if (--attachment->unfinished == 0 && attachment->fenced)
        latch_open(&attachment->drained);
}

static int check(const struct attachment *attachment, const struct io *io)
{
    const struct store_io *request = &io->request;
    struct volume *volume = attachment->volume;
    uint64_t size_bytes = RELAXED_LOAD(&volume->size_bytes);

    if (has_failed(volume))
        return -EREMOTEIO;
    if (!volume->store)
        return -EIO;
    if (store_op_changes(request->op) && attachment->mode == ACCESS_READ_ONLY)
        return -EROFS;
    if (request->op == STORE_FLUSH)
        return 0;
    if (!request->bytes || ((request->offset | request->bytes) & (volume->block_bytes - 1)) ||
        request->offset > size_bytes || request->bytes > size_bytes - request->offset)
        return -EINVAL;
    return 0;
}

static void prepare(struct attachment *attachment, struct io *io)
{
    enum store_op op = io->request.op;

    io->attachment = attachment;
    io->is_abandoned = io->request.only_asks = false;
    io->space = IO_HAS_NO_CLAIM;
    io->arrived_ns = attachment->port->now_ns;
    io->throttled_ns = 0;
    io->blockers = 0;
    list_init(&io->throttled_link);
    io->throttled.resume = resume;
    io->throttled.request.lane = op == STORE_READ || op == STORE_MAP ? QOS_READ : QOS_WRITE;
    io->throttled.request.bytes = op == STORE_READ || op == STORE_WRITE ? io->request.bytes : 0;
    io->throttled.request.done_bytes = 0;
    io->request.done = io_store_done;
    io->request.durable |= !attachment->write_back;
}

FLATTENED void attachment_submit(struct attachment *attachment, struct io *io)
{
    int status = check(attachment, io);

    assert(!attachment->fenced);
    if (status < 0) {
        io->done(io, status);
        return;
    }
    prepare(attachment, io);
    attachment->unfinished++;
    if (is_ordered(io))
        enter_order(attachment, io);
    if (!throttle_admit(attachment->port, &attachment->volume->qos, &io->throttled))
        io_begin_throttled(attachment, io);
    else if (!io->blockers)
        run(attachment, io);
}

void attachment_abandon(struct io *io)
{
    if (!io->attachment)
        return;
    io->is_abandoned = true;
    if (!list_is_empty(&io->throttled_link))
        throttle_release_now(&io->throttled);
}

void attachment_prepare(struct attachment *attachment, struct throttle_port *port)
{
    attachment->port = port;
    list_init(&attachment->users);
    list_init(&attachment->ordered);
    list_init(&attachment->throttled);
    list_init(&attachment->running_flushes);
    list_init(&attachment->next_flushes);
    latch_init(&attachment->enabled);
    latch_init(&attachment->drained);
}

void attachment_leave(struct attachment_user *user)
{
    list_remove(&user->link);
}

void attachment_fence(struct attachment *attachment)
{
    attachment->fenced = true;
    list_for_each (struct io, io, &attachment->throttled, throttled_link)
        attachment_abandon(io);
    list_for_each (struct attachment_user, user, &attachment->users, link) {
        attachment_leave(user);
        user->evicted(user);
    }
    if (!attachment->unfinished)
        latch_open(&attachment->drained);
}
