/* Decides whether a worker may submit an IO itself, or has to leave that to one of io_uring's
 * threads.
 *
 * io_uring asks the kernel not to sleep, but filesystems and md do not pass that on to the disk.
 * The submitter then sleeps while the disk's queue is full or frozen. So a worker submits an IO
 * itself only while all of these hold:
 *
 * - The IO of all workers fills at most half of the queue.
 * - The disk has answered an IO that began less than DEVICE_QUICK_MS ago.
 * - No IO is overdue. An IO becomes overdue after one to two times DEVICE_QUICK_MS. */
#pragma once

#include <liburing.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "common/list.h"
#include "common/macros.h"

enum {
    DEVICE_QUICK_MS = 20,
    DEVICE_NAME_SIZE = 64,
};

/* A time in milliseconds, which wraps, shifted left by one. The lowest bit is a phase. */
typedef uint32_t device_stamp;

struct device_queue {
    /* The requests under way, in one half for each phase. New IO counts in the present phase. The
     * phase changes once it has lasted for DEVICE_QUICK_MS and the other half is empty. */
    alignas(64) _Atomic uint64_t requests;

    /* These change only once in a tick of the kernel's clock. */
    alignas(64) _Atomic device_stamp phase; /* and when it began */
    _Atomic device_stamp answered;          /* when the last IO to be answered began */
    uint32_t most_requests;

    /* Under the lock of all queues. */
    struct list link;
    unsigned users;
    char name[DEVICE_NAME_SIZE];
};

/* `depth` is how many requests the disk's queue holds. Callers that give the same name share a
 * queue, unless that name is empty. Returns NULL if there is no memory. */
struct device_queue *device_queue_get(const char *name, uint32_t depth);

/* Accepts NULL. */
void device_queue_put(struct device_queue *queue);

static inline device_stamp device_stamp_at(uint64_t now_ns)
{
    return now_ns / NS_PER_MS << 1;
}

static inline device_stamp device_now(void)
{
    return device_stamp_at(coarse_ns());
}

/* The most requests that an IO can take, if each holds at least `unit_bytes`, a power of two. */
static inline uint32_t device_requests(uint32_t bytes, uint32_t unit_bytes)
{
    return ((bytes - 1) >> __builtin_ctz(unit_bytes)) + 1;
}

/* Counts an IO that may take that many places in the queue, and makes the entry asynchronous unless
 * it is safe to submit. Returns the stamp for the next two functions. */
device_stamp device_queue_enter(struct device_queue *queue, uint32_t requests, device_stamp now,
                                struct io_uring_sqe *entry);
void device_queue_leave(struct device_queue *queue, uint32_t requests, device_stamp began);

/* For an IO that has certainly been to the disk. */
void device_queue_note_answer(struct device_queue *queue, device_stamp began);

/* Whether the last answer will soon be too old, or is already. */
bool device_queue_needs_answer(struct device_queue *queue, device_stamp now);
