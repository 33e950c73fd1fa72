/* Buffers for the rare IO that cannot go straight between its own buffer and the device. A write
 * that has one also has its entry to itself: other changes to that entry wait for it. All calls
 * need the pool's lock. */
#pragma once

#include "blockd/store/disk/engine/task.h"
#include "blockd/store/disk/engine/tree.h"

enum {
    BOUNCES = 128
};

struct bounce {
    struct list link;
    uint8_t *buffer;             /* two clusters */
    const struct object *object; /* NULL for a read */
    uint64_t index;
    struct list waiting; /* for the entry */

    /* For write.c and rewrite.c. */
    struct map_entry to_fetch; /* the old blocks that it has yet to read */
    uint16_t to_zero;          /* the old blocks that are holes */
    uint16_t in_second_half;   /* the blocks that were read into the buffer's second half */
    uint32_t from, to;         /* what it writes, in bytes of the cluster */
    struct map_entry merged;   /* the new entry of a merge; otherwise zeroed */
    int64_t spent_pages;       /* what a merge has taken from a thick object's reserve */
};

struct bounces {
    struct bounce all[BOUNCES];
    uint8_t *buffers;
    struct list free, busy;
    struct list waiting; /* for a buffer */
};

int bounces_init(struct bounces *bounces);
void bounces_done(struct bounces *bounces);

/* The first bounce that has one of those entries, or NULL. */
struct bounce *bounce_find_locked(struct bounces *bounces, const struct object *object,
                                  uint64_t first, uint64_t end);

/* Both return whether the task has to wait, and then try again. */
bool bounce_await_entries_locked(struct bounces *bounces, struct task *task,
                                 const struct object *object, uint64_t first, uint64_t end);
bool bounce_await_buffer_locked(struct bounces *bounces, struct task *task);

struct bounce *bounce_take_locked(struct bounces *bounces, const struct object *object,
                                  uint64_t index);
void bounce_give_back_locked(struct bounces *bounces, struct bounce *bounce);
