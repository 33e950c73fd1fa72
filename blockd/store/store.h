/* Where volumes are kept. A pool's calls may block and come from control threads. A store is one
 * open volume; workers submit to it, possibly several at once, and it never blocks them. */
#pragma once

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

/* The status of whatever is tried on a volume of a shared pool that another node has taken. */
#define STORE_TAKEN_OVER (-EOWNERDEAD)

/* The status of whatever needs a volume's data, if that is gone or has been cut short. */
#define STORE_DAMAGED (-ENODATA)

/* The status of whatever is tried on a pool that the node has been unable to open. */
#define POOL_MISSING (-ENOMEDIUM)

enum {
    STORE_MAX_EXTENTS = 512
};

struct store_extent {
    uint32_t bytes;
    bool is_hole; /* and so reads as zeros; what is not may do that too */
};

/* The range is not empty, lies within the volume and is aligned to its blocks. */
struct store_io {
    enum store_op op;
    uint32_t bytes;
    uint64_t offset;
    void *data;             /* page-aligned */
    bool flush_first;       /* as if a STORE_FLUSH came before it */
    bool durable;           /* complete only once it would survive a power cut */
    bool keep_allocated;    /* STORE_ZERO: do not free the space */
    bool is_discard;        /* STORE_ZERO: a thick volume may keep the data */
    bool first_extent_only; /* STORE_MAP */
    bool sync_failed;       /* set by the store: earlier writes may have been lost */
    uint32_t extent_count;  /* set by the store */
    /* Runs on the submitting worker, never inside submit(). A short transfer is a failure. */
    void (*done)(struct store_io *io, int status);

    /* For the store. */
    union {
        struct ring_op ring_op;
        struct message message;
    };
    struct ring *ring;
    struct store *store;
    uint32_t transferred;
    unsigned step, retries;
    int status;
};

struct store {
    void (*submit)(struct store *store, struct ring *ring, struct store_io *io);
    /* Whether a dead process may still have IO under way on it. Until that has ended, new IO waits.
     */
    bool (*is_held)(struct store *store);
    int (*sync)(struct store *store); /* blocks */
    void (*close)(struct store *store);
    int (*map)(struct store_io *io); /* blocks; see mapper.h */
};

/* blocking.c. Runs one IO to its end, on a ring of the calling thread that has no other. */
int store_run(struct store *store, struct ring *ring, struct store_io *io);

struct pool_space {
    uint64_t total_bytes, free_bytes;
    char shared_id[64]; /* the same on all nodes that have this pool; empty if it is not shared */
};

/* With less than this left, a write may find no room for the extent that it starts. */
#define POOL_FULL_BYTES (32 * MIB)

struct volume_shape {
    const char *id; /* of a volume or a snapshot */
    uint64_t size_bytes;
    bool thick; /* all its space is taken at once, and is shared with nothing */
};

struct fill_order {
    struct volume_shape target, source; /* the target is at least as large */
    struct pool *source_pool;
    bool source_may_change; /* then its pool has reflinks, or it has no writer until the end */
    uint64_t revision;      /* tells one order for a target from the next */
};

enum {
    POOL_LIST_PAGE = 4000 /* each page may cost as much as all */
};

/* What a pool has under the ID of a volume or a snapshot. */
struct pool_entry {
    char id[ID_SIZE];
    bool has_data, has_unpublished;
    uint64_t size_bytes;
};

/* entries.c. The first gives the rest of a name that starts with such an ID, or else NULL. The
 * second gives the last entry, or adds one unless there is no room. */
const char *pool_split_name(const char *name, char id[ID_SIZE]);
struct pool_entry *pool_entry_for(const char *id, struct pool_entry *entries, size_t *count,
                                  size_t capacity);

struct pool_ops;

struct pool {
    const struct pool_ops *ops;
    const char *name;
    bool write_back;      /* clients are told of a volatile cache, and have to flush */
    uint32_t block_bytes; /* the logical block size of new volumes */
    bool has_reflinks;
    /* Its disks take checksums, parity or copies from an IO's buffer, so nobody may change that
     * while the IO runs. */
    bool needs_stable_buffers;
    uint64_t max_volume_bytes;
    /* It is another once the cache may have lost writes, as in a power cut.
     */
    char cache_id[96];
};

struct pool_ops {
    const char *type;

    /* Both are durable and safe to repeat. The first also grows a volume; new space reads as zeros.
     */
    int (*create)(struct pool *pool, const struct volume_shape *volume);
    int (*destroy)(struct pool *pool, const char *volume_id);

    /* Durably prepares the target's next contents: the source as it was at one instant, which the
     * first call fixes. What is not done by the deadline goes on in the background: repeat the
     * order until it no longer gives -EINPROGRESS and a percentage. One thread at a time for each
     * target. */
    int (*fill)(struct pool *pool, const struct fill_order *order, uint64_t deadline_ms,
                unsigned *percent);

    /* Makes the prepared contents, if there are any, the target's. It needs no space. */
    int (*publish)(struct pool *pool, const char *target_id);

    /* Drops what unpublished fills of one target, or with NULL of all, have left in this pool. */
    void (*abandon_fills)(struct pool *pool, const char *target_id);

    /* Does nothing if there is no such source, and otherwise replaces the target. */
    int (*rename)(struct pool *pool, const char *from_id, const char *to_id);

    /* NULL unless nodes share the pool. Makes an ID this node's, unless it is another's with at
     * least that term. Nothing that its previous node does takes effect afterwards. */
    int (*take_over)(struct pool *pool, const char *volume_id, uint64_t term);

    /* Likewise. Stops the work on a target, and leaves what there is for its next node. */
    void (*pause_fills)(struct pool *pool, const char *target_id);

    /* -ENOENT if the pool has no data under that ID. */
    int (*find)(struct pool *pool, const char *volume_id, uint64_t *size_bytes);

    /* Fills in the first that come after that ID, in order, and returns how many. */
    int (*list)(struct pool *pool, const char *after_id, struct pool_entry *entries,
                size_t capacity);

    int (*open)(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                struct store **store);

    /* May be NULL. Tries whether the disk still works, so that space() can fail if it does not. */
    void (*probe)(struct pool *pool);

    /* Fails while the pool does not work. It does not wait for a disk. */
    int (*space)(struct pool *pool, struct pool_space *space);
    void (*close)(struct pool *pool);
};

static inline int pool_take_over(struct pool *pool, const char *id, uint64_t term)
{
    return pool->ops->take_over ? pool->ops->take_over(pool, id, term) : 0;
}

static inline bool pool_works(struct pool *pool)
{
    return pool->ops->space(pool, &(struct pool_space){0}) == 0;
}

struct pool_config {
    const char *name;
    const char *directory; /* NULL for a pool in Ceph */
    bool write_back;
    bool buffered; /* use the page cache even where O_DIRECT would work */
    const char *ceph_pool;
    const char *ceph_user, *ceph_conf; /* NULL for Ceph's defaults */
};

/* A directory of sparse files. Unless `may_be_new`, it has to be a pool already. The configuration
 * must outlive it. */
int file_pool_open(const struct pool_config *config, bool may_be_new, struct pool **pool,
                   struct error *error);

/* Stands in for a pool that cannot be opened. `config` is NULL for one that is not configured. */
struct pool missing_pool(const char *name, const struct pool_config *config);

/* RBD images in a Ceph pool, which other nodes may have too. A Ceph that does not answer is waited
 * for in the background. Both arguments must outlive it. */
int ceph_pool_open(const struct pool_config *config, const char *node_id, struct pool **pool,
                   struct error *error);
