/* The interface that every type of pool implements. A pool holds volumes and snapshots. Its calls
 * may block, and come from control threads. */
#pragma once

#include "blockd/store/store.h"
#include "common/error.h"
#include "quota/background.h"

struct pool_space {
    uint64_t total_bytes, free_bytes;
    uint64_t unmappable_bytes; /* the part of the free space for which the node lacks memory */
    char shared_id[64]; /* the same on all nodes that have this pool; empty if it is not shared */
};

/* With less than this left, a write may find no room for the extent that it starts. */
#define POOL_FULL_BYTES (32 * MIB)

static inline bool pool_is_low(uint64_t free_bytes, uint64_t total_bytes)
{
    return free_bytes < total_bytes / 4;
}

/* The most that a thick volume frees for an instant; see `lends_thick_space`. */
#define POOL_LENT_BYTES (8 * MIB)

/* Returns -ENOSPC if using `bytes` more would leave the pool full. */
static inline int pool_space_require(const struct pool_space *space, uint64_t bytes)
{
    return space->free_bytes < bytes + POOL_FULL_BYTES ? -ENOSPC : 0;
}

struct volume_shape {
    const char *id; /* of a volume or a snapshot */
    uint64_t size_bytes;
    bool thick; /* all its space is taken at once, so no write needs more */
    /* NULL, or the claim for that space. A pool that takes long to allocate ends it in parts. */
    struct space_claim *claim;
};

struct copy_request {
    struct volume_shape target, source; /* the target is at least as large */
    struct pool *source_pool;
    /* If so, its pool has reflinks, or it has no writer until the copy ends. */
    bool source_may_change;
    uint64_t revision;     /* distinguishes successive requests for the same target */
    const char *tenant_id; /* or NULL */
};

enum {
    POOL_LIST_PAGE = 4000, /* large, because one page may cost as much as the whole list */
    POOL_GROUP_MAX = 32,
};

/* What a pool has under the ID of a volume or a snapshot. */
struct pool_entry {
    char id[ID_SIZE];
    bool has_data, has_uncommitted_copy;
    bool is_damaged; /* in a way that its size does not show */
    uint64_t size_bytes;
};

struct pool_range {
    uint64_t offset, bytes;
};

/* The space that a volume or a snapshot really holds. */
struct pool_usage {
    uint64_t data_bytes;      /* the part of its size that is not a hole */
    uint64_t held_bytes;      /* the space that it refers to, with its metadata */
    uint64_t exclusive_bytes; /* the part of that which nothing else shares */
};

/* Remembers the shared data that has been weighed already. */
struct pool_scales {
    uint64_t number; /* higher than that of any earlier scales of the pool */
    uint8_t *marks;  /* starts as NULL; the pool may allocate it, and the caller frees it */
};

struct pool {
    const struct pool_type *type;
    const struct pool_ops *ops;
    const char *name;
    bool write_back;      /* clients are told of a volatile cache, and have to flush */
    uint32_t block_bytes; /* the logical block size of new volumes */
    bool has_reflinks;    /* a copy can share its source's data, even while that is written */
    /* The disks compute checksums or parity, or write copies, straight from an IO's buffer, so the
     * buffer must not change while the IO runs. */
    bool needs_stable_buffers;
    uint64_t max_volume_bytes;
    /* A write takes whole, aligned pieces of at most `allocation_bytes`, which is a power of two.
     * Its metadata counts as at most `mapping_bytes`. */
    uint64_t allocation_bytes, mapping_bytes;
    /* Changes whenever the cache may have lost writes, as in a power cut. */
    char cache_id[96];
    char uuid[40]; /* changes when the pool is made anew; empty if its type has none */
    /* NULL unless its type copies between pools. It may have other pools' stores open, so stop all
     * copiers before closing any pool. */
    struct copier *copier;
    struct qos_pool *scheduler; /* or NULL */
    struct space_guard *guard;  /* or NULL */
};

typedef int pool_lister(struct pool *pool, const char *after_id, struct pool_entry *entries,
                        size_t capacity);

struct pool_ops {
    /* Both are durable and safe to repeat. create() also grows a volume; new space reads as
     * zeros. */
    int (*create)(struct pool *pool, const struct volume_shape *volume);
    int (*destroy)(struct pool *pool, const char *volume_id);

    /* Durably prepares the target's next contents, without changing its present ones. They are the
     * source's contents at one point in time, which the first call fixes. Work that is not done by
     * the deadline continues in the background: the call then returns -EINPROGRESS and sets
     * `percent`, and the caller repeats the request. Only one thread at a time may call this for a
     * target. */
    int (*prepare_copy)(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                        unsigned *percent);

    /* Only for a type that copies between pools. Called in the source's pool, it fixes the copy's
     * point in time unless an earlier call has, and opens that for the copier. `data_bytes` is
     * about how much of a thin source is not holes. */
    int (*open_copy_source)(struct pool *pool, const struct copy_request *request,
                            struct store **store, uint64_t *data_bytes);

    /* Only for a type that copies groups. Prepares up to POOL_GROUP_MAX copies within the pool, all
     * of one instant, or none of them. Each is then committed by itself. A repeat fixes a new
     * instant. */
    int (*prepare_group)(struct pool *pool, const struct copy_request *requests, size_t count);

    /* Replaces the target's contents with the prepared copy, if there is one. It needs no space. */
    int (*commit_copy)(struct pool *pool, const char *target_id);

    /* Removes what uncommitted copies to `target_id` have left in this pool. NULL means all
     * targets. */
    void (*abort_copies)(struct pool *pool, const char *target_id);

    /* Replaces `to_id` if that exists. Does nothing if `from_id` does not exist. */
    int (*rename)(struct pool *pool, const char *from_id, const char *to_id);

    /* Only for a shared type. Makes this node the owner of an ID, or returns STORE_TAKEN_OVER if
     * another node owns it with at least that term. Nothing that the previous owner does takes
     * effect afterwards. */
    int (*take_over)(struct pool *pool, const char *volume_id, uint64_t term);

    /* Only for a shared type. Stops the background work on a target, and leaves the partial copy
     * for the next owner. */
    void (*pause_copies)(struct pool *pool, const char *target_id);

    /* -ENOENT if the pool has no data under that ID, and STORE_DAMAGED if it knows that a part is
     * lost. */
    int (*find)(struct pool *pool, const char *volume_id, uint64_t *size_bytes);

    /* Fills in the entries that follow `after_id`, sorted by ID, and returns how many. */
    pool_lister *list;

    /* Only for a type that tracks changes. Fills in the ranges of a snapshot, from `offset` on,
     * that may differ from the snapshot `since_id`; or that are not holes, if that is NULL. Returns
     * how many, ascending. Fewer than `capacity` means that there are no more. */
    int (*find_changes)(struct pool *pool, const char *id, const char *since_id, uint64_t offset,
                        struct pool_range *ranges, size_t capacity);

    /* Only for a type that counts usage. It may take time in proportion to the data. */
    int (*count_usage)(struct pool *pool, const char *id, struct pool_usage *usage);

    /* Finds about how much of the pool a volume or a snapshot holds. Data that several share counts
     * once on the same scales, as far as the pool can tell. It may take time in proportion to the
     * data, and only one thread at a time may call it. */
    int (*weigh)(struct pool *pool, const char *id, struct pool_scales *scales, uint64_t *bytes);

    /* May be NULL. Brings the free space up to date, as by waiting briefly for a deletion. */
    void (*settle_space)(struct pool *pool);

    int (*open)(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                struct store **store);

    /* May be NULL. Tests whether the disk still works, so that space() can fail if it does not. */
    void (*probe)(struct pool *pool);

    /* Fails while the pool does not work. It must not wait for a disk. */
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
    const char *node_id;        /* outlives the pool */
    bool may_be_new;            /* a blank location may be set up as an empty pool */
    struct qos_pool *scheduler; /* outlives the pool; or NULL */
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

    /* The source of a copy may be in any other pool whose type has this too. An unfinished copy may
     * then leave data in the source's pool as well. Such a type implements open_copy_source(), and
     * has a copier. */
    bool copies_between_pools;

    /* A copy within a pool is instant even if its source or its target is thick. */
    bool shares_thick;

    /* What an open volume takes of the node. Its memory grows by a byte for each
     * `bytes_per_open_byte` of its size, unless that is 0. */
    uint32_t open_descriptors, open_bytes, bytes_per_open_byte;

    /* A thick volume's space is at times free for others to take, so the space guard keeps it. */
    bool lends_thick_space;

    /* A volume or a snapshot takes this much once it is written, however small it is. */
    uint32_t least_volume_bytes;

    /* It implements prepare_group(), find_changes() and count_usage(), in that order. */
    bool copies_groups, tracks_changes, counts_usage;

    /* Fills in the configuration from the text after the prefix. It may cut the text up and keep
     * pointers into it. A path in a config file (`is_in_file`) has to be absolute. */
    int (*parse)(char *text, bool is_in_file, struct pool_config *config, struct error *error);

    /* The configuration must outlive the pool. After a failure, the node keeps trying. -EIO
     * means that the pool's cache may have lost writes. */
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
    return source == target ||
           (source->type->copies_between_pools && target->type->copies_between_pools);
}

/* For background work, after a step that has moved so many bytes. See qos_rest_after(). */
static inline int64_t pool_rest_after(const struct pool *pool, enum qos_lane lane, uint32_t bytes,
                                      int64_t began_ns)
{
    const struct qos_request step = {.lane = lane, .bytes = bytes};

    return pool->scheduler ? qos_rest_after(pool->scheduler, &step, began_ns, monotonic_ns()) : 0;
}

static inline bool pool_works(struct pool *pool)
{
    return pool->ops->space(pool, &(struct pool_space){0}) == 0;
}
