/* Orders the direct writes to a file that would meet in the page cache.
 *
 * Once a file has been reflinked, XFS uses the page cache for a direct write that begins or ends
 * within one of its blocks. If a true direct write to the same page ends meanwhile, Linux reports a
 * lost write. Such writes are *rivals*. They may come from two clients, whose writes can overlap.
 * If pages are larger than blocks, they may also be one client's writes to neighbouring blocks. */
#pragma once

#include <pthread.h>

#include "blockd/store/store.h"

struct file_rivals {
    uint32_t block_bytes; /* the filesystem's */
    uint32_t page_bytes;  /* the unit of the page cache: a page, or a block if that is larger */
    pthread_mutex_t lock;
    struct list writes; /* oldest first */
    unsigned cached_count;
};

void file_rivals_init(struct file_rivals *rivals, uint32_t block_bytes);

static inline bool file_rivals_is_cached(const struct file_rivals *rivals,
                                         const struct store_io *io)
{
    return (io->offset | io->bytes) & (rivals->block_bytes - 1);
}

static inline bool file_rivals_may_meet(const struct file_rivals *rivals, const struct store_io *io)
{
    return io->has_rival || rivals->page_bytes > rivals->block_bytes;
}

/* The write's `rival_link` has to start as an empty list. Takes its place unless it has one, and
 * returns whether it has to wait for an earlier write. */
bool file_rivals_enter(struct file_rivals *rivals, struct store_io *io);
void file_rivals_leave(struct file_rivals *rivals, struct store_io *io);
