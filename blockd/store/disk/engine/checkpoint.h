/* A checkpoint stores the maps and the directory as they were at one point of the journal, so that
 * the journal before that point can be reused. It writes each changed node to a free page, and then
 * the superblocks. Changes go on meanwhile: a node that is about to change first leaves an image of
 * itself for the checkpoint. */
#pragma once

#include "blockd/store/disk/engine/background.h"
#include "blockd/store/disk/engine/containers.h"
#include "blockd/store/disk/engine/tree.h"

struct checkpoint {
    uint64_t generation;     /* of the next checkpoint to begin */
    struct list changed;     /* the nodes of that generation */
    uint64_t changed_count;  /* how many have joined that list */
    struct stack superseded; /* pages that are free once that checkpoint has ended */

    struct list unwritten; /* nodes of the running checkpoint */
    struct list placed;    /* those that have a page already, in the order in which they got it */
    struct stack images;   /* pages of the running checkpoint, taken from nodes that then changed */
    bool is_requested, is_running;
    bool lacks_room;              /* it waits for space in the filesystem under a sparse file */
    atomic_bool has_cached_pages; /* it has begun to write its pages, and not yet flushed them */

    struct background thread;
    uint8_t *buffer;
};

int checkpoint_init(struct disk *disk);

/* Drops what a checkpoint that failed has left, so that nodes can be freed without being stored. */
void checkpoint_abandon_locked(struct checkpoint *checkpoint);
void checkpoint_done(struct checkpoint *checkpoint);

void checkpoint_request_locked(struct disk *disk);

/* Call it before a node changes, and after calling it for the node's parent: the parent's image
 * needs to know where the node's old contents are. */
void checkpoint_touch_locked(struct disk *disk, struct node *node);

/* Call it before a node is freed. */
void checkpoint_forget_locked(struct disk *disk, struct node *node);

/* Takes a checkpoint on this thread, while the pool's own thread does not run. */
int checkpoint_run(struct disk *disk, struct ring *ring);

/* pages.c. Both give the nodes that they point to a page, if those have none. */
void page_encode_locked(struct disk *disk, struct node *node, void *block);
struct stored_pointer pointer_encode_locked(struct disk *disk, struct node *node);
