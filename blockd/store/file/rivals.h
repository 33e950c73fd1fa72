/* Orders the writes of two clients that touch the same page of a file.
 *
 * XFS uses the page cache for a direct write to part of a shared block. If another direct write to
 * that block ends meanwhile, Linux reports a lost write. One client's writes cannot meet like that,
 * since those that overlap are ordered before they reach the store. */
#pragma once

#include <pthread.h>

#include "blockd/store/store.h"

struct file_rivals {
    pthread_mutex_t lock;
    struct list writes; /* oldest first */
};

void file_rivals_init(struct file_rivals *rivals);

/* The write's `rival_link` has to start as an empty list. Takes its place unless it has one, and
 * returns whether it has to wait for an earlier write. */
bool file_rivals_enter(struct file_rivals *rivals, struct store_io *io);
void file_rivals_leave(struct file_rivals *rivals, struct store_io *io);
