#include "blockd/store/disk/engine/task.h"

#include "common/clock.h"

static void resume_by_message(struct message *message)
{
    struct task *task = CONTAINER_OF(message, struct task, message);

    task->resume(task);
}

void task_wake(struct task *task)
{
    mailbox_post(&task->ring->mailbox, &task->message, resume_by_message);
}

void task_wake_all(struct list *waiting)
{
    list_for_each (struct task, task, waiting, message.link) {
        list_remove(&task->message.link);
        task_wake(task);
    }
}

static void prepare_nothing(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    io_uring_prep_nop(entry);
}

static void resume_by_completion(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct task *task = CONTAINER_OF(op, struct task, op);

    task->resume(task);
}

void task_yield(struct task *task)
{
    task->op = (struct ring_op){.prepare = prepare_nothing, .complete = resume_by_completion};
    ring_queue(task->ring, &task->op);
}

int blocking_ring_init(struct ring *ring)
{
    int r = ring_init(ring);

    ring->may_poll = false;
    return r;
}

static void end_wait(struct task *task)
{
    task->resume = NULL;
}

struct task *task_for_waiting(struct task *task, struct ring *ring)
{
    *task = (struct task){.ring = ring, .resume = end_wait};
    return task;
}

int task_wait(struct task *task)
{
    while (task->resume)
        task_sleep_until(task->ring, RING_FOREVER);
    return task->status;
}

void task_sleep_until(struct ring *ring, int64_t deadline_ns)
{
    ring_submit(ring, deadline_ns);
    ring_reap(ring);
}

void task_sleep(struct ring *ring, int64_t ns)
{
    task_sleep_until(ring, monotonic_ns() + ns);
}
