/* A worker's io_uring. It belongs to the thread that initialised it. */
#pragma once

#include <liburing.h>

#include "common/clock.h"
#include "common/mailbox.h"

/* An operation is embedded in the object that it works for, so that queueing cannot fail. */
struct ring_op {
    void (*prepare)(struct ring_op *op, struct io_uring_sqe *entry);
    void (*complete)(struct ring_op *op, const struct io_uring_cqe *result);
    struct list link; /* while the submission queue is full */
};

/* Calls `ready` each time that a descriptor becomes readable, for as long as the ring lives. */
struct ring_watch {
    struct ring_op op;
    struct ring *ring;
    int fd;
    void (*ready)(struct ring_watch *watch);
};

struct ring {
    struct io_uring uring;
    struct list waiting, last;
    bool may_poll, is_polling;
    uint64_t coarse_now_ns; /* 0 until it is asked for */
    struct mailbox mailbox; /* for other threads; ring_reap() handles the messages */
    struct ring_watch mailbox_watch;
};

int ring_init(struct ring *ring);
void ring_destroy(struct ring *ring);

/* coarse_ns(), read only once for all the IO that is begun between two of the ring's calls to
 * ring_submit() or ring_reap(). */
static inline uint64_t ring_coarse_ns(struct ring *ring)
{
    return ring->coarse_now_ns ?: (ring->coarse_now_ns = coarse_ns());
}

void ring_queue(struct ring *ring, struct ring_op *op);

/* Like ring_queue(), but prepares the operation only in ring_submit(), after everything else in
 * this round of the worker's loop. */
void ring_queue_last(struct ring *ring, struct ring_op *op);

void ring_watch(struct ring *ring, struct ring_watch *watch, int fd,
                void (*ready)(struct ring_watch *));

#define RING_FOREVER INT64_MAX

/* Hands the queued operations to the kernel, and waits until any one completes or monotonic_ns()
 * reaches the deadline. With a deadline of 0 it does not wait. */
void ring_submit(struct ring *ring, int64_t deadline_ns);

/* Calls `complete` for operations that have finished. Returns whether there were any. */
bool ring_reap(struct ring *ring);
