/* A store is one open volume; see pool.h for where volumes are kept. Workers submit IO to a store,
 * possibly several workers at once, and it never blocks them; but see device_queue.h. */
#pragma once

#include <stdatomic.h>

#include "blockd/ring.h"
#include "common/error.h"
#include "common/id.h"
#include "common/units.h"
#include <errno.h>

enum store_op {
    STORE_READ,
    STORE_WRITE,
    STORE_FLUSH, /* makes every write that has completed durable */
    STORE_ZERO,
    STORE_MAP, /* describes the start of the range, or all of it, with extents in `data` */
};

static inline bool store_op_changes(enum store_op op)
{
    return op == STORE_WRITE || op == STORE_ZERO;
}

/* The volume is in a shared pool, and another node has taken it over. */
#define STORE_TAKEN_OVER (-EOWNERDEAD)

/* The volume's data is gone, in whole or in part. */
#define STORE_DAMAGED (-ENODATA)

/* Linux reports a bad sector with the same number, which must not be taken for that. */
static inline int store_device_error(int status)
{
    return status == STORE_DAMAGED ? -EIO : status;
}

/* The node has been unable to open the pool. */
#define POOL_MISSING (-ENOMEDIUM)

enum {
    STORE_MAX_EXTENTS = 512
};

struct store_extent {
    uint32_t bytes;
    bool is_hole; /* a hole reads as zeros; other extents may too */
};

/* The range is not empty, lies within the volume and is aligned to its blocks. If two changes that
 * are under way overlap, each 4 KiB block that both touch may keep only one of them. */
struct store_io {
    enum store_op op;
    uint32_t bytes;
    uint64_t offset;
    void *data; /* page-aligned for a read or a write */
    /* Runs on the submitting worker, never inside submit(). A short transfer is a failure. */
    void (*done)(struct store_io *io, int status);
    bool flush_first;       /* as if a STORE_FLUSH came before it */
    bool durable;           /* complete only once it would survive a power cut */
    bool keep_allocated;    /* STORE_ZERO: do not free the space */
    bool is_discard;        /* STORE_ZERO: a thick volume may keep the data */
    bool first_extent_only; /* STORE_MAP */
    /* For a change: change nothing, and fail with -ENOSPC if it would take more of the pool. */
    bool only_asks;
    bool has_rival;        /* another client may be changing the same range */
    bool sync_failed;      /* set by the store: earlier writes may have been lost */
    uint32_t extent_count; /* set by the store */

    /* Private to the store. */
    int status;
    struct ring *ring;
    struct store *store;
    union {
        struct {
            union {
                struct ring_op ring_op;
                struct message message;
            };
            uint32_t transferred;
            unsigned step, retries;
            uint32_t began; /* see device_queue.h */
            struct list rival_link;
        };
        uint64_t room[21]; /* for a type of store that keeps a state of its own */
    };
};

struct cache_watcher {
    /* Runs on any thread, before any IO fails for the same cause. It must not call the store. */
    void (*on_loss)(struct cache_watcher *watcher, int status);
};

struct store {
    void (*submit)(struct store *store, struct ring *ring, struct store_io *io);
    /* Whether a dead process may still have IO in flight on the volume. New IO waits until that has
     * ended. */
    bool (*is_held)(struct store *store);
    int (*sync)(struct store *store); /* blocks */
    /* Only for a store that shares its cache, so that another's flush can lose its writes. NULL
     * ends the watch, as closing does. */
    void (*watch_cache)(struct store *store, struct cache_watcher *watcher);
    void (*close)(struct store *store);
    /* Blocks. Answers a STORE_MAP, or a change that only asks; see extent_thread.h. */
    int (*map)(struct store_io *io);
    /* Blocks; may be NULL. Returns an offset before which, from `offset` on, there are only holes.
     * Its time does not grow with their size. */
    uint64_t (*skip_holes)(struct store *store, uint64_t offset);

    _Atomic(const void *) owner; /* stands for its tenant, where stores take turns */
};

/* Runs one IO and waits for it. The ring must belong to the calling thread, and have no other
 * IO. */
int store_run(struct store *store, struct ring *ring, struct store_io *io);

/* Blocks. Advances `*offset` by at least a part of the holes there, and returns 0; or returns how
 * many bytes of data start there, up to `most_bytes`. `end` is a multiple of a page. */
int64_t store_find_data(struct store *store, struct ring *ring, uint64_t *offset, uint64_t end,
                        uint32_t most_bytes);
