/* Group commit: many tasks wait for one round of IO, such as a flush or a write to the journal.
 * Rounds run one at a time, each on the ring of one of the tasks that wait, so there is no thread
 * for them. A task waits until `done` has reached its ticket, or the pool has failed. */
#pragma once

#include <stdatomic.h>

#include "blockd/store/disk/engine/task.h"

struct disk;

struct batcher {
    struct disk *disk;
    /* Queues a round's IO, whose completion calls batcher_end_round(). The pool's lock is held. */
    void (*begin_locked)(struct disk *disk, struct ring *ring);
    _Atomic uint64_t done;

    struct list waiting; /* not empty exactly while a round runs or is being handed over */
    struct task handover;
};

void batcher_init(struct batcher *batcher, struct disk *disk,
                  void (*begin_locked)(struct disk *, struct ring *));

/* Returns whether the task has to wait. If not, it is not resumed, and its status is set. */
bool batcher_wait_locked(struct batcher *batcher, struct task *task, uint64_t ticket);
bool batcher_wait(struct batcher *batcher, struct task *task, uint64_t ticket);

/* A round that has failed must have failed the pool. */
void batcher_end_round(struct batcher *batcher, struct ring *ring, uint64_t done);
