/* The interface that every type of pool implements. A pool holds volumes and snapshots. Its calls
 * may block, and come from control threads. */
#pragma once

#include "blockd/store/store.h"
#include "common/error.h"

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

struct copy_request {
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
    bool has_data, has_uncommitted_copy;
    uint64_t size_bytes;
};

struct pool {
    const struct pool_type *type;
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

typedef int pool_lister(struct pool *pool, const char *after_id, struct pool_entry *entries,
                        size_t capacity);

struct pool_ops {
    /* Both are durable and safe to repeat. The first also grows a volume; new space reads as zeros.
     */
    int (*create)(struct pool *pool, const struct volume_shape *volume);
    int (*destroy)(struct pool *pool, const char *volume_id);

    /* Durably prepares the target's next contents: the source as it was at one instant, which the
     * first call fixes. What is not done by the deadline goes on in the background: repeat the
     * order until it no longer gives -EINPROGRESS and a percentage. One thread at a time for each
     * target. */
    int (*prepare_copy)(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                        unsigned *percent);

    /* Makes the prepared contents, if there are any, the target's. It needs no space. */
    int (*commit_copy)(struct pool *pool, const char *target_id);

    /* Drops what unpublished fills of one target, or with NULL of all, have left in this pool. */
    void (*abort_copies)(struct pool *pool, const char *target_id);

    /* Does nothing if there is no such source, and otherwise replaces the target. */
    int (*rename)(struct pool *pool, const char *from_id, const char *to_id);

    /* NULL unless nodes share the pool. Makes an ID this node's, unless it is another's with at
     * least that term. Nothing that its previous node does takes effect afterwards. */
    int (*take_over)(struct pool *pool, const char *volume_id, uint64_t term);

    /* Likewise. Stops the work on a target, and leaves what there is for its next node. */
    void (*pause_copies)(struct pool *pool, const char *target_id);

    /* -ENOENT if the pool has no data under that ID. */
    int (*find)(struct pool *pool, const char *volume_id, uint64_t *size_bytes);

    /* Fills in the first that come after that ID, in order, and returns how many. */
    pool_lister *list;

    int (*open)(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                struct store **store);

    /* May be NULL. Tries whether the disk still works, so that space() can fail if it does not. */
    void (*probe)(struct pool *pool);

    /* Fails while the pool does not work. It does not wait for a disk. */
    int (*space)(struct pool *pool, struct pool_space *space);
    void (*close)(struct pool *pool);
};

enum {
    POOL_OPTIONS_MAX = 4
};

/* One --pool option. */
struct pool_config {
    const char *name;
    const char *location; /* what follows the type's prefix, such as a directory */
    const struct pool_type *type;
    bool write_back;
    const char *options[POOL_OPTIONS_MAX]; /* private to the type, which chooses the indices */
};

/* What the node tells a pool that it opens. */
struct pool_context {
    const char *node_id; /* outlives the pool */
    bool may_be_new;     /* a blank location may be set up as an empty pool */
};

/* A type of pool. Code outside the type's folder goes by these capabilities, and never asks which
 * type it has. pool_types.c lists the types. */
struct pool_type {
    const char *name; /* as the node protocol reports it */

    /* Other nodes may use the same pool, so each volume has an owner. Such a type implements
     * take_over() and pause_copies(). */
    bool is_shared;

    /* It is reached over a network. A call may wait for a long time, and an outage ends without an
     * operator's help. */
    bool is_remote;

    /* Its location is a path within a filesystem, which may turn out not to be mounted. */
    bool needs_mount;

    /* The source of a copy may be in another pool of the same type. An unfinished copy may then
     * leave data in the source's pool too. */
    bool copies_between_pools;

    /* Fills in the configuration from the text after the prefix. It may cut the text up and keep
     * pointers into it. A path in a config file (`is_in_file`) has to be absolute. */
    int (*parse)(char *text, bool is_in_file, struct pool_config *config, struct error *error);

    /* The configuration must outlive the pool. After a failure, the node keeps trying. */
    int (*open)(const struct pool_config *config, const struct pool_context *context,
                struct pool **pool, struct error *error);
};

static inline const char *cache_name(bool write_back)
{
    return write_back ? "writeback" : "writethrough";
}

static inline int pool_take_over(struct pool *pool, const char *id, uint64_t term)
{
    return pool->type->is_shared ? pool->ops->take_over(pool, id, term) : 0;
}

static inline bool pool_can_copy_from(const struct pool *target, const struct pool *source)
{
    return source == target || (source->type == target->type && target->type->copies_between_pools);
}

static inline bool pool_works(struct pool *pool)
{
    return pool->ops->space(pool, &(struct pool_space){0}) == 0;
}
