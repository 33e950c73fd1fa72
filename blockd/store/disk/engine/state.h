/* An open pool, as the engine's files share it. */
#pragma once

#include <string.h>

#include "blockd/store/disk/engine/bounce.h"
#include "blockd/store/disk/engine/change.h"
#include "blockd/store/disk/engine/checkpoint.h"
#include "blockd/store/disk/engine/device.h"
#include "blockd/store/disk/engine/fold.h"
#include "blockd/store/disk/engine/journal.h"
#include "blockd/store/disk/engine/readers.h"
#include "blockd/store/disk/engine/reclaim.h"
#include "blockd/store/disk/engine/space.h"
#include "common/lock.h"

enum {
    /* Long work lets go of the lock for this long, since a mutex is not fair. */
    LOCK_PAUSE_NS = 50 * 1000
};

struct disk {
    struct readers readers;

    /* Constant once the pool is open. */
    struct device device;
    struct device_queue *queue; /* or NULL */
    char *path;
    uint64_t node_limit;
    struct piece_stock *stocks; /* one for each lane */
    uint8_t uuid[UUID_BYTES];
    bool is_open, is_writable;

    atomic_int failure; /* once it is set, no IO is started */
    atomic_int probe_failure;
    _Atomic uint16_t cache_doubts; /* counts failed durable writes, and wraps */
    atomic_bool is_closing;
    _Atomic uint64_t device_bytes, length_checked_ns;

    pthread_mutex_t names_lock; /* see directory.h; it comes before `lock` */

    /* Guards the rest. Nothing waits for the device while holding it. */
    pthread_mutex_t lock;
    bool is_sparse;
    uint32_t marked_end; /* where the end mark is; `space` may not have got that far yet */
    uint64_t node_count; /* its part of `nodes_in_memory` */
    struct list stalled; /* tasks that wait for room, or for a snapshot to settle */
    struct list watched_stores;
    struct flusher flusher;
    struct journal journal;
    struct checkpoint checkpoint;
    struct reclaimer reclaimer;
    struct folder folder;
    struct bounces bounces;
    struct directory directory;
    struct space space;
};

extern atomic_uint open_disks;

struct object_store {
    struct store store;
    struct disk *disk;
    struct object *object;

    /* Under the pool's lock. */
    struct cache_watcher *watcher;
    struct list watch_link;
};

static inline bool entry_is_writable(const struct disk *disk, const struct spot *spot,
                                     struct map_entry entry)
{
    return entry.own && spot->is_private && space_references(&disk->space, entry.own) == 1;
}

static inline bool disk_has_grown_locked(const struct disk *disk)
{
    return cluster_end_for(disk->device_bytes) > disk->marked_end;
}

/* open/open.c */

/* Returns a pool that has its device, and nothing else yet. disk_close() frees it. */
int disk_new(const char *path, bool writes, struct disk **disk, struct error *error);

/* status.c */

/* For when memory and the device may no longer agree. All IO fails until the pool is opened again.
 */
void disk_fail_locked(struct disk *disk, int status, const char *what);
void disk_fail(struct disk *disk, int status, const char *what);

/* Fails the pool if its file has been cut short or removed. Cheap enough for every IO. */
void disk_check_length(struct disk *disk);

/* Takes in the device's size, and the room under a sparse file. */
int disk_measure_device(struct disk *disk);

/* Like space_spare_clusters(), but none are spare if the maps have used up their memory. */
int64_t disk_spare_clusters_locked(const struct disk *disk);

/* usage.c. Whether a change would take a cluster or add to a map. It takes a bounded time. */
bool change_needs_space(struct disk *disk, const struct object *object, const struct store_io *io);

/* survey.c */

/* For objects that may have ceased to share data: lowers the reserves of thick ones, and has all of
 * them folded. `families` is sorted, or NULL for all objects. */
void survey_families(struct disk *disk, const struct stack *families);
