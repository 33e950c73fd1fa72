/* A reference that a map has given up is retired, and is dropped only when two things hold: the
 * record of that change is durable, and all IO that began before the change has ended. Until then a
 * replay or an IO may still use it, so its cluster must be neither reused nor overwritten by the
 * object that shares it. */
#pragma once

#include "blockd/store/disk/engine/background.h"
#include "blockd/store/disk/engine/containers.h"
#include "blockd/store/disk/engine/tree.h"

struct reclaimer {
    struct stack retired;
    struct stack
        families; /* to survey after the next round, each with how often that may be put off */
    bool has_retired_node;
    int64_t due_ns; /* when the next round begins, so that each has enough to do */
    uint64_t rounds_begun, rounds_ended;
    struct background thread;
};

void reclaimer_init(struct disk *disk);

/* Cluster 0 is ignored. */
void retire_cluster_locked(struct disk *disk, uint32_t cluster);
void retire_node_locked(struct disk *disk, struct node *node);
void retire_root_locked(struct disk *disk, struct node *root, uint32_t family);

/* Drops all that is retired at once, for when there is no IO and the journal is durable. */
void reclaim_now_locked(struct disk *disk);

/* The round after which all that is retired now has been dropped. */
static inline uint64_t reclaim_round_locked(const struct reclaimer *reclaimer)
{
    return reclaimer->rounds_begun + (reclaimer->retired.count > 0);
}

static inline bool reclaim_has_ended_locked(const struct reclaimer *reclaimer, uint64_t round)
{
    return reclaimer->rounds_ended >= round;
}

/* Begins the next round without delay. Its progress wakes the pool's stalled tasks. */
void reclaim_hurry_locked(struct disk *disk);
