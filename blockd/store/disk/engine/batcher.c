#include "blockd/store/disk/engine/state.h"

static void take_over(struct task *task)
{
    struct batcher *batcher = CONTAINER_OF(task, struct batcher, handover);
    LOCKED(&batcher->disk->lock);

    batcher->begin_locked(batcher->disk, task->ring);
}

void batcher_init(struct batcher *batcher, struct disk *disk,
                  void (*begin_locked)(struct disk *, struct ring *))
{
    *batcher = (struct batcher){disk, begin_locked, .handover.resume = take_over};
    list_init(&batcher->waiting);
}

bool batcher_wait_locked(struct batcher *batcher, struct task *task, uint64_t ticket)
{
    task->status = batcher->disk->failure;
    if (task->status < 0 || ticket <= batcher->done)
        return false;
    if (list_is_empty(&batcher->waiting))
        batcher->begin_locked(batcher->disk, task->ring);
    task->ticket = ticket;
    task_park(&batcher->waiting, task);
    return true;
}

bool batcher_wait(struct batcher *batcher, struct task *task, uint64_t ticket)
{
    LOCKED(&batcher->disk->lock);

    return batcher_wait_locked(batcher, task, ticket);
}

static void begin_next_locked(struct batcher *batcher, struct ring *here)
{
    const struct task *next = list_first(&batcher->waiting, struct task, message.link);

    if (next && next->ring == here) {
        batcher->begin_locked(batcher->disk, here);
    } else if (next) {
        batcher->handover.ring = next->ring;
        task_wake(&batcher->handover);
    }
}

static void collect_served(struct batcher *batcher, struct ring *ring, uint64_t done,
                           struct list *served)
{
    LOCKED(&batcher->disk->lock);
    int failure = batcher->disk->failure;

    if (!failure)
        batcher->done = done;
    list_for_each (struct task, task, &batcher->waiting, message.link) {
        if (!failure && task->ticket > done)
            continue;
        task->status = failure;
        list_remove(&task->message.link);
        task_park(served, task);
    }
    begin_next_locked(batcher, ring);
}

/* The pool may be closed as soon as the last task has been resumed. */
void batcher_end_round(struct batcher *batcher, struct ring *ring, uint64_t done)
{
    struct list served;

    list_init(&served);
    collect_served(batcher, ring, done, &served);
    list_for_each (struct task, task, &served, message.link) {
        list_remove(&task->message.link);
        if (task->ring == ring)
            task->resume(task);
        else
            task_wake(task);
    }
}
