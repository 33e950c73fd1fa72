/* Every change takes two steps under one hold of the lock: admit_locked() makes sure that it has
 * room in the journal, in the pool and in the next checkpoint, and then it is recorded and applied.
 */
#pragma once

#include "blockd/store/disk/engine/directory.h"
#include "blockd/store/disk/engine/task.h"

struct demand {
    size_t record_bytes;
    const struct pace *pace; /* of the object whose map it changes, or NULL */
    int64_t pages;           /* the most that it adds to the next checkpoint */
    int64_t clusters;        /* that it takes or reserves */
    bool adds_nodes;         /* to a map or to the directory */
    bool is_reserved;        /* a thick object's reserve covers both */
    bool frees;              /* it only deletes or renames */
    uint64_t *awaited_round; /* starts as 0; keeps it from waiting for space for ever */
};

enum {
    WAITING = 1 /* in place of a status: the task will be resumed, and should then try again */
};

/* Puts the task among the pool's stalled tasks, and returns WAITING. */
int stall_locked(struct disk *disk, struct task *task);

/* Returns 0, WAITING, -ENOSPC or the pool's failure. */
int admit_locked(struct disk *disk, struct task *task, const struct demand *demand);

/* The demand of a change to one entry or leaf. */
struct demand entry_demand_locked(const struct object *object, const struct spot *spot,
                                  bool takes_cluster, uint64_t *awaited_round);

/* Both return the change's ticket in the journal. */
uint64_t change_entry_locked(struct disk *disk, struct object *object, uint64_t index,
                             struct map_entry entry);
uint64_t change_drop_leaf_locked(struct disk *disk, struct object *object, uint64_t index);

/* Gives the entry a new own cluster, in which it has no blocks yet, and stores the entry. */
void change_to_new_cluster_locked(struct disk *disk, struct object *object, uint64_t index,
                                  struct map_entry *entry);

/* Applies records as they are stored, without adding them to the journal. Returns false at a record
 * that cannot be right. */
bool records_apply_locked(struct disk *disk, const uint8_t *records, size_t bytes);
