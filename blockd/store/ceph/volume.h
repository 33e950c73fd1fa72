/* An open volume: volume.c opens and closes its image, and io.c runs its IO. */
#pragma once

#include "blockd/store/ceph/internal.h"

enum ceph_volume_state {
    CLOSED, /* IO waits until the image has been opened */
    OPEN,
    TAKEN_OVER,
    UNUSABLE,
    SHRUNK,    /* shrunk while open; permanent, since regrowing it would give zeros */
    DISCARDED, /* closed by its user; the image may still have to be closed */
};

struct ceph_volume {
    struct store store;
    struct ceph_pool *pool;
    char id[ID_SIZE];
    _Atomic uint64_t size_bytes;

    /* These change only while the volume is not OPEN and has no IO in flight. */
    struct ceph_ownership *ownership;
    uint64_t watch;
    bool is_watched;
    atomic_bool is_clone;

    _Atomic enum ceph_volume_state state;
    atomic_uint under_way;
    atomic_bool has_snapshots;
    _Atomic uint64_t full_until_ms; /* set when Ceph refuses a write for lack of space */

    /* Limit the concurrent writes to a clone; see io.c. */
    pthread_mutex_t slots_lock;
    unsigned slots_taken;
    struct list awaiting_slot;

    /* Under the pool's lock. */
    struct list member;
    bool is_opening, has_opener;
    pthread_t opener;
    int last_failure; /* owned by the opener thread while that runs */
};

static inline struct ceph_volume *ceph_volume_of(struct store *store)
{
    return CONTAINER_OF(store, struct ceph_volume, store);
}

/* Returns false, and changes nothing, if the state is not `from`. */
static inline bool ceph_volume_change_state(struct ceph_volume *volume, enum ceph_volume_state from,
                                            enum ceph_volume_state to)
{
    return atomic_compare_exchange_strong(&volume->state, &from, to);
}

/* io.c */
void ceph_io_submit(struct store *store, struct ring *ring, struct store_io *io);
int ceph_io_map(struct store_io *io);

/* Blocks. -ENODATA if the image is smaller than the volume. */
int ceph_volume_check_size(struct ceph_volume *volume, rbd_image_t image);
