/* The syncs of one file, from any worker.
 *
 * Linux reports a lost write once for each open file, so of two syncs at a time one would succeed
 * and lie. These run in turn on an open file of their own, and after a failure they all fail. One
 * sync stands for all that were waiting when it began. */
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

/* Takes over the descriptor, which must not be a duplicate of one that does IO. */
void file_sync_init(struct file_sync *sync, int fd, void (*done)(struct store_io *io));
void file_sync_done(struct file_sync *sync);

/* For an IO of a file store. */
void file_sync_submit(struct store_io *io);
