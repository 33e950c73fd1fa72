/* An object's map: a radix tree whose leaves have an entry for each cluster of the object. Trees
 * share nodes by reference count, and a shared node never changes. The whole of it is in memory. */
#pragma once

#include <stdatomic.h>

#include "blockd/store/disk/engine/format.h"

/* Where the sixteen blocks of a cluster are. No block is in both masks, and a block that is in
 * neither reads as zeros. Only `own` is ever written, and only while nothing else refers to it. */
struct map_entry {
    uint32_t own, base; /* 0 for none */
    uint16_t own_mask, base_mask;
};

/* Where the blocks of a mask that is not empty begin and end, in bytes of the cluster. */
static inline uint32_t mask_start(uint16_t mask)
{
    return __builtin_ctz(mask) * BLOCK_BYTES;
}

static inline uint32_t mask_end(uint16_t mask)
{
    return (32 - __builtin_clz(mask)) * BLOCK_BYTES;
}

/* Its first block, and those that follow it with no gap. The carry runs through just those. */
static inline uint16_t mask_first_run(uint16_t mask)
{
    return mask & ~(mask + (mask & -mask));
}

static inline bool entry_refers_to(struct map_entry entry, uint32_t cluster)
{
    return entry.own == cluster || entry.base == cluster;
}

enum {
    DIRECTORY_LEVEL = UINT8_MAX /* for a node that is a page of the directory */
};

struct node {
    uint64_t page;       /* where it is stored; 0 until a checkpoint has placed it */
    uint64_t generation; /* the checkpoint that has stored it as it is now, or will */
    struct list link;    /* while that checkpoint has yet to take its contents */
    uint64_t first_index;
    uint16_t used_entries;
    uint16_t weighed_in; /* see usage.c */
    bool has_damage;     /* it or a node below it is lost */
    bool is_surveyed;    /* while the pool is being opened */

    bool is_lost; /* it stands for a page that could not be loaded, and has no contents */
    uint8_t level;
    atomic_uint references;
    atomic_uint version;     /* a sequence lock for `entries` */
    _Atomic uint64_t ticket; /* all its entries are durable once the journal has done this */
    union {
        struct {
            _Atomic uint32_t own, base, masks;
        } entries[FANOUT];
        _Atomic(struct node *) children[FANOUT];
        struct object *objects[PAGE_OBJECTS];
    };
};

/* In all pools, since they share the machine's memory. */
extern _Atomic uint64_t nodes_in_memory;

/* How many entries a node of that level covers. */
static inline uint64_t level_span(unsigned level)
{
    return UINT64_C(1) << (FANOUT_BITS * (level + 1));
}

/* The caller holds the lock, or the leaf cannot change. */
static inline struct map_entry leaf_entry(const struct node *leaf, uint64_t index)
{
    uint32_t masks = leaf->entries[index % FANOUT].masks;

    return (struct map_entry){leaf->entries[index % FANOUT].own, leaf->entries[index % FANOUT].base,
                              masks, masks >> 16};
}

/* What a map has at one index. */
struct spot {
    struct node *leaf; /* NULL in a hole, or if it is lost */
    uint64_t end;      /* the index at which that leaf, hole or lost range ends */
    bool is_lost;
    bool is_private; /* no other object has the leaf */
};

/* These two are for readers; see readers.h. The first also works under the lock. */
struct spot tree_find(const struct object *object, uint64_t index);
struct map_entry tree_read_entry(struct disk *disk, const struct spot *spot, uint64_t index);

static inline struct map_entry tree_entry_locked(const struct spot *spot, uint64_t index)
{
    return spot->leaf ? leaf_entry(spot->leaf, index) : (struct map_entry){0};
}

/* A leaf's clusters may lie anywhere, so looking at their references one by one is slow. */
void leaf_prefetch(const struct disk *disk, const struct node *leaf);

/* The rest needs the lock. */

/* Has one reference, and is on no list. NULL means that the pool has failed for lack of memory. */
struct node *node_new_locked(struct disk *disk, unsigned level, uint64_t first_index);

/* Frees a node that has no references, and holds none. */
void node_free_locked(struct disk *disk, struct node *node);

/* Fills an empty place in a leaf that no reader can see yet. */
void leaf_fill_locked(struct disk *disk, struct node *leaf, unsigned position,
                      struct map_entry entry);

/* Both do nothing in a lost range. The first returns the old entry, and notes that the new one is
 * durable once the journal has done `ticket`. */
struct map_entry tree_set_locked(struct disk *disk, struct object *object, uint64_t index,
                                 struct map_entry entry, uint64_t ticket);
void tree_drop_leaf_locked(struct disk *disk, struct object *object, uint64_t index);

static inline struct stored_entry entry_encode(struct map_entry entry)
{
    return (struct stored_entry){htole32(entry.own), htole32(entry.base), htole16(entry.own_mask),
                                 htole16(entry.base_mask)};
}

/* Returns whether the entry is valid in this pool. */
bool entry_decode(const struct disk *disk, const struct stored_entry *stored,
                  struct map_entry *entry);
