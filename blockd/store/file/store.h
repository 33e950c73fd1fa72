/* One open file of a pool. */
#pragma once

#include <linux/fiemap.h>
#include <stdatomic.h>

#include "blockd/store/extent_thread.h"
#include "blockd/store/file/prober.h"
#include "blockd/store/file/rivals.h"
#include "blockd/store/file/sync.h"
#include "common/macros.h"

struct file_store_config {
    bool direct, thick;
    bool splits_shared_blocks; /* a write may be to part of a block of a reflinked file */
    uint32_t block_bytes;      /* the filesystem's */
    struct extent_thread *extent_thread;
    struct device_queue *queue; /* may be NULL, and then so is `prober` */
    struct file_prober *prober;
};

struct file_store {
    struct store store;
    struct file_store_config config;
    int fd;
    atomic_bool is_locked;
    struct file_sync sync;
    struct file_rivals rivals;

    /* To notice that the file has been removed or cut short while it is open. */
    bool had_name;
    _Atomic uint64_t longest_bytes, checked_at_ns;
};

static inline struct file_store *file_store_of(struct store *store)
{
    return CONTAINER_OF(store, struct file_store, store);
}

/* Whether to retry a step that has had this result. io_uring first tries without blocking, and
 * sometimes reports that attempt's failure instead of retrying by itself. */
static inline bool file_store_retries(struct store_io *io, int status)
{
    enum {
        MAX_RETRIES = 16
    };

    return (status == -EAGAIN || status == -EINTR) && io->retries++ < MAX_RETRIES;
}

/* extents.c. All of these block. */

/* Answers a STORE_MAP. With `may_miss_holes`, it does so in a bounded time. */
int file_map_extents(int fd, struct store_io *io, bool may_miss_holes);
uint64_t file_skip_holes(int fd, uint64_t offset);

enum {
    FILE_FRAGMENTS_AT_ONCE = 128
};

struct file_extent_page {
    struct fiemap request;
    struct fiemap_extent extents[FILE_FRAGMENTS_AT_ONCE];
};

/* Returns how many of the filesystem's extents in that range it has filled in. */
int file_read_extents(int fd, uint64_t start, uint64_t end, struct file_extent_page *page);

/* The first of the filesystem's extents in a range, and those of them that are written and follow
 * the range's start without a gap. */
struct file_fragments {
    unsigned count;
    uint64_t end, written_end;
    unsigned written_count, small_unwritten_count;
};

int file_list_fragments(int fd, uint64_t start, uint64_t end, struct file_fragments *fragments);

/* usage.c. Whether a change would take more of the filesystem. It blocks for a bounded time. */
bool file_needs_space(int fd, const struct store_io *io);

/* store.c */

/* Takes over the descriptor, even if it fails. */
int file_store_new(int fd, const struct file_store_config *config, struct store **store);
