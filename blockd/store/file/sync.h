/* The syncs of one file, from any worker.
 *
 * Linux reports a lost write only once for each open file, so if two syncs ran at the same time,
 * one would falsely succeed. Syncs therefore run one at a time, on their own open file, and after
 * one failure all later syncs fail. One sync covers all the IOs that were waiting when it began. */
#pragma once

#include "blockd/store/store.h"

struct file_sync {
    int fd;
    void (*done)(struct store_io *io); /* on the IO's worker, with the result in `status` */

    pthread_mutex_t lock;
    struct list waiting, covered;
    bool is_running;
    int failure;
};

/* Takes over the descriptor. It must come from its own open(), not from a dup() of the descriptor
 * that does the IO. */
void file_sync_init(struct file_sync *sync, int fd, void (*done)(struct store_io *io));
void file_sync_done(struct file_sync *sync);

/* The IO must belong to a file store. */
void file_sync_submit(struct store_io *io);
