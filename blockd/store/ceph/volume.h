/* An open volume: volume.c opens and closes its image, and io.c runs its IO. */
#pragma once

#include "blockd/store/ceph/internal.h"

enum ceph_volume_state {
    CLOSED, /* IO waits, until it has been opened */
    OPEN,
    TAKEN_OVER,
    UNUSABLE,
    SHRUNK,    /* while it was open. It stays so, since growing it back would give zeros. */
    DISCARDED, /* its user has closed it, and its image may have yet to be closed */
};

struct ceph_volume {
    struct store store;
    struct ceph_pool *pool;
    char id[ID_SIZE];
    _Atomic uint64_t size_bytes;

    /* These change only while it is not OPEN and nothing is under way. */
    struct ceph_ownership *ownership;
    uint64_t watch;
    bool is_watched, is_clone;

    _Atomic enum ceph_volume_state state;
    atomic_uint under_way;
    atomic_bool has_snapshots;
    _Atomic uint64_t full_until_ms; /* Ceph has just refused a change for want of space */

    /* The changes of a clone take turns. */
    pthread_mutex_t slots_lock;
    unsigned slots_taken;
    struct list awaiting_slot;

    /* Under the pool's lock. */
    struct list member;
    bool is_opening, has_opener;
    pthread_t opener;
    int last_failure; /* the opener's, while it runs */
};

static inline struct ceph_volume *ceph_volume_of(struct store *store)
{
    return CONTAINER_OF(store, struct ceph_volume, store);
}

/* Leaves any other state as it is, and then returns false. */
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
