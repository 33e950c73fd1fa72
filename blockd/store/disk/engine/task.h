/* A piece of work that waits, and then goes on in the thread that owns its ring. Workers go on in a
 * callback. Other threads have a ring of their own, and block in task_wait(). */
#pragma once

#include "blockd/ring.h"

struct task {
    union {
        struct ring_op op;
        struct message message; /* its link also puts the task on a list of waiting tasks */
    };
    struct ring *ring;
    void (*resume)(struct task *task);
    uint64_t ticket; /* see batcher.h */
    int status;
    uint32_t began; /* of a transfer, which has no room for it; see device_queue.h */
};

static inline void task_park(struct list *waiting, struct task *task)
{
    list_append(waiting, &task->message.link);
}

/* From any thread. They never call `resume` themselves. */
void task_wake(struct task *task);
void task_wake_all(struct list *waiting);

/* Resumes the task after the ring's other work. */
void task_yield(struct task *task);

/* For threads that block. */

/* Like ring_init(), but the thread sleeps as soon as it waits. */
int blocking_ring_init(struct ring *ring);

/* Prepares the task for one wait. */
struct task *task_for_waiting(struct task *task, struct ring *ring);

/* Returns the task's status once it has been resumed. */
int task_wait(struct task *task);

/* Ends early if the ring's mailbox is woken. */
void task_sleep_until(struct ring *ring, int64_t deadline_ns);
void task_sleep(struct ring *ring, int64_t ns);
