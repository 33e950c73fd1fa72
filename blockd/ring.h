/* A worker's io_uring. It belongs to the thread that initialised it. */
#pragma once

#include <liburing.h>

#include "common/mailbox.h"

/* Embedded in whatever it works for, so that queueing cannot fail. */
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
    struct mailbox mailbox; /* for other threads; ring_reap() opens the messages */
    struct ring_watch mailbox_watch;
};

int ring_init(struct ring *ring);
void ring_destroy(struct ring *ring);

void ring_queue(struct ring *ring, struct ring_op *op);

/* Prepares it only in ring_submit(), when all else of this round has been handled. */
void ring_queue_last(struct ring *ring, struct ring_op *op);

void ring_watch(struct ring *ring, struct ring_watch *watch, int fd,
                void (*ready)(struct ring_watch *));

#define RING_FOREVER INT64_MAX

/* Hands the queued operations to the kernel, and waits until any one completes or monotonic_ns()
 * reaches the deadline. With a deadline of 0 it does not wait. */
void ring_submit(struct ring *ring, int64_t deadline_ns);

/* Completes what has finished. Returns whether there was anything. */
bool ring_reap(struct ring *ring);
