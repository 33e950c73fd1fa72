#include "blockd/ring.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/os/cpus.h"
#include "common/os/uring.h"

enum {
    /* A disk gets nothing of a batch until the kernel has prepared all of it, and then tends to
     * complete it all at once. With large batches, the disk and the worker would take turns. */
    SUBMISSION_ENTRIES = 4,
    BATCHES_PER_ROUND = 64,
    COMPLETION_ENTRIES = 4096, /* the kernel keeps any beyond these until there is room */
    REAP_BATCH = 64,
    MAX_KERNEL_THREADS = 4096,
    POLL_NS = 150 * 1000,
    NO_MEMORY_PAUSES = 200,
    NO_MEMORY_PAUSE_MS = 10,
};

static int init_with(struct ring *ring, unsigned flags)
{
    struct io_uring_params parameters = {
        .flags = flags | IORING_SETUP_CQSIZE,
        .cq_entries = COMPLETION_ENTRIES,
    };
    int r = io_uring_queue_init_params(SUBMISSION_ENTRIES, &ring->uring, &parameters);

    /* A ring counts against the limit on locked memory, and still does for a moment after it has
     * been destroyed. */
    for (int pauses = 0; r == -ENOMEM && pauses < NO_MEMORY_PAUSES; pauses++) {
        poll(NULL, 0, NO_MEMORY_PAUSE_MS);
        r = io_uring_queue_init_params(SUBMISSION_ENTRIES, &ring->uring, &parameters);
    }
    return r;
}

static void dispatch_messages(struct ring_watch *watch)
{
    mailbox_dispatch(&watch->ring->mailbox);
}

int ring_init(struct ring *ring)
{
    /* From Linux 6.1, completions can wait until we ask for them instead of interrupting us. */
    int r = init_with(ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL);

    if (r == -EINVAL)
        r = init_with(ring, 0);
    if (r < 0)
        return r;
    r = mailbox_init(&ring->mailbox);
    if (r < 0) {
        ring_destroy(ring);
        return r;
    }
    list_init(&ring->waiting);
    list_init(&ring->last);
    ring->may_poll = usable_cpus() > 1;
    ring->is_polling = false;
    ring->coarse_now_ns = 0;
    ring_watch(ring, &ring->mailbox_watch, ring->mailbox.fd, dispatch_messages);
    /* IO that has to block takes a kernel thread, started on demand. With the default limit of
     * four, a single stalled volume would hold them all and stop every other volume. Before
     * Linux 5.15 the limit cannot be raised. */
    io_uring_register_iowq_max_workers(&ring->uring, (unsigned[]){MAX_KERNEL_THREADS, 0});
    return 0;
}

void ring_destroy(struct ring *ring)
{
    uring_exit(&ring->uring);
    mailbox_destroy(&ring->mailbox);
}

static bool try_queue(struct ring *ring, struct ring_op *op)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(&ring->uring);

    if (!entry)
        return false;
    op->prepare(op, entry);
    io_uring_sqe_set_data(entry, op);
    return true;
}

void ring_queue(struct ring *ring, struct ring_op *op)
{
    if (!list_is_empty(&ring->waiting) || !try_queue(ring, op))
        list_append(&ring->waiting, &op->link);
}

void ring_queue_last(struct ring *ring, struct ring_op *op)
{
    list_append(&ring->last, &op->link);
}

static void queue_waiting(struct ring *ring)
{
    list_move_all(&ring->waiting, &ring->last);
    list_for_each (struct ring_op, op, &ring->waiting, link) {
        if (!try_queue(ring, op))
            break;
        list_remove(&op->link);
    }
}

static int submit_and_wait(struct ring *ring, int64_t deadline_ns)
{
    struct io_uring_cqe *ignored;

    if (deadline_ns == 0 || deadline_ns == RING_FOREVER)
        return io_uring_submit_and_wait(&ring->uring, deadline_ns != 0);
    int64_t left_ns = deadline_ns - (int64_t)monotonic_ns();
    struct __kernel_timespec timeout = {.tv_sec = MAX(left_ns, 0) / NS_PER_SECOND,
                                        .tv_nsec = MAX(left_ns, 0) % NS_PER_SECOND};
    return io_uring_submit_and_wait_timeout(&ring->uring, &ignored, 1, &timeout, NULL);
}

static void enter(struct ring *ring, int64_t deadline_ns)
{
    int r = submit_and_wait(ring, deadline_ns);

    ring->coarse_now_ns = 0;
    /* After these errors, the entries that the kernel did not take are still queued, and the next
     * call tries again. */
    if (r < 0 && r != -EINTR && r != -EAGAIN && r != -EBUSY && r != -ENOMEM && r != -ETIME) {
        log_error("io_uring has failed: %s", strerror(-r));
        abort();
    }
}

static bool has_completions(const struct ring *ring)
{
    return io_uring_cq_ready(&ring->uring) ||
           IO_URING_READ_ONCE(*ring->uring.sq.kflags) & IORING_SQ_TASKRUN;
}

/* Waking a CPU can take as long as a whole IO, so the thread polls and does not sleep while its
 * waits are short. It yields, since what it waits for may need this CPU. */
static void await_completion(struct ring *ring)
{
    int64_t poll_until_ns = monotonic_ns() + POLL_NS;

    if (ring->is_polling) {
        enter(ring, 0);
        while (!has_completions(ring) && (int64_t)monotonic_ns() < poll_until_ns)
            sched_yield();
    }
    enter(ring, RING_FOREVER);
    ring->is_polling = (int64_t)monotonic_ns() < poll_until_ns;
}

void ring_submit(struct ring *ring, int64_t deadline_ns)
{
    queue_waiting(ring);
    for (int batch = 1; batch < BATCHES_PER_ROUND && !list_is_empty(&ring->waiting); batch++) {
        enter(ring, 0);
        queue_waiting(ring);
    }
    if (!list_is_empty(&ring->waiting))
        deadline_ns = 0;
    /* A worker with a deadline has IO that is being throttled. It does not poll, and so leaves the
     * CPU to other workers. */
    if (deadline_ns == RING_FOREVER && ring->may_poll)
        await_completion(ring);
    else
        enter(ring, deadline_ns);
}

bool ring_reap(struct ring *ring)
{
    struct io_uring_cqe *result;
    unsigned head, count = 0;

    io_uring_for_each_cqe (&ring->uring, head, result) {
        struct ring_op *op = io_uring_cqe_get_data(result);

        op->complete(op, result);
        if (++count == REAP_BATCH)
            break;
    }
    io_uring_cq_advance(&ring->uring, count);
    ring->coarse_now_ns = 0;
    return count > 0;
}

static void prepare_watch(struct ring_op *op, struct io_uring_sqe *entry)
{
    io_uring_prep_poll_multishot(entry, CONTAINER_OF(op, struct ring_watch, op)->fd, POLLIN);
}

static void watch_fired(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct ring_watch *watch = CONTAINER_OF(op, struct ring_watch, op);

    if (result->res == -EINVAL) {
        log_error("this kernel's io_uring cannot watch descriptors; Linux 5.13 or later can");
        abort();
    }
    if (!(result->flags & IORING_CQE_F_MORE))
        ring_queue(watch->ring, op);
    watch->ready(watch);
}

void ring_watch(struct ring *ring, struct ring_watch *watch, int fd,
                void (*ready)(struct ring_watch *))
{
    *watch = (struct ring_watch){
        .op = {.prepare = prepare_watch, .complete = watch_fired},
        .ring = ring,
        .fd = fd,
        .ready = ready,
    };
    ring_queue(ring, &watch->op);
}
