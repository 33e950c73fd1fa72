/* Opens a volume's image, and reopens it after the connection or RBD's lock has been lost. */
#include "blockd/store/ceph/volume.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log_limit.h"

enum {
    OPENERS_MAX = 32,
    OPEN_WAIT_MS = 3000,
    NO_WAIT_MS = 30000,
};

/* Until the image is open, an earlier process of this node may not have been blocklisted. */
static bool is_held(struct store *store)
{
    return ceph_volume_of(store)->state == CLOSED;
}

static int sync_nothing(UNUSED struct store *store)
{
    return 0;
}

/* Runs on a thread of librbd. RBD's lock does not keep other clients from resizing the image:
 * librbd does the resize on their behalf, and they wait until this callback has returned. */
static void on_header_change(void *context)
{
    struct ceph_volume *volume = context;
    rbd_image_t image = volume->ownership->image;

    volume->has_snapshots = ceph_image_has_snapshots(image);
    if (ceph_volume_check_size(volume, image) == -ENODATA &&
        (ceph_volume_change_state(volume, CLOSED, SHRUNK) ||
         ceph_volume_change_state(volume, OPEN, SHRUNK)))
        log_error("the image of volume %s has been shrunk by another program", volume->id);
}

static void close_image(struct ceph_volume *volume)
{
    if (volume->ownership && volume->is_watched)
        ceph.rbd_update_unwatch(volume->ownership->image, volume->watch);
    volume->is_watched = false;
    ceph_ownership_release(&volume->ownership);
}

static int examine_image(struct ceph_volume *volume, rbd_image_t image)
{
    int r = ceph_volume_check_size(volume, image) ?: ceph_image_has_parent(image);

    if (r < 0)
        return r;
    volume->is_clone = r;
    r = ceph.rbd_update_watch(image, &volume->watch, on_header_change, volume);
    volume->is_watched = r == 0;
    on_header_change(volume);
    return r;
}

static int open_image(struct ceph_volume *volume)
{
    close_image(volume);
    int r = ceph_ownership_acquire(volume->pool, volume->id, 0, &volume->ownership);
    r = r ?: ceph_ownership_open_image(volume->ownership);
    r = r ?: examine_image(volume, volume->ownership->image);
    if (r == -ENOENT && volume->ownership)
        volume->ownership->removes_record = true;
    if (r < 0)
        close_image(volume);
    return r;
}

static void try_to_open(struct ceph_volume *volume)
{
    int r = open_image(volume);

    if (r == STORE_TAKEN_OVER)
        log_warning("volume %s has been taken over by another node", volume->id);
    else if (r < 0 && r != volume->last_failure)
        log_warning_about("volumes that cannot be opened", "volume %s cannot be opened in Ceph: %s",
                          volume->id, r == -EROFS ? "another program has its lock" : strerror(-r));
    volume->last_failure = r;
    if (r == 0 || r == STORE_TAKEN_OVER)
        ceph_volume_change_state(volume, CLOSED, r ? TAKEN_OVER : OPEN);
    else if (r == -ENOENT || r == -ENODATA)
        ceph_volume_change_state(volume, CLOSED, UNUSABLE);
}

static void *opener_thread(void *argument)
{
    struct ceph_volume *volume = argument;

    if (volume->state == DISCARDED)
        close_image(volume);
    else
        try_to_open(volume);
    CEPH_LOCKED(volume->pool);
    volume->is_opening = false;
    volume->pool->opener_count--;
    pthread_cond_broadcast(&volume->pool->changed);
    return NULL;
}

static void join_opener(struct ceph_volume *volume)
{
    if (volume->has_opener)
        pthread_join(volume->opener, NULL);
    volume->has_opener = false;
}

/* Each open or close gets its own thread, because one image can hang while the others work. */
static void begin_opening_locked(struct ceph_volume *volume)
{
    bool has_work = volume->state == CLOSED || volume->state == DISCARDED;

    if (volume->is_opening || !has_work || volume->under_way ||
        volume->pool->opener_count == OPENERS_MAX)
        return;
    join_opener(volume);
    volume->is_opening = volume->has_opener =
        pthread_create(&volume->opener, NULL, opener_thread, volume) == 0;
    volume->pool->opener_count += volume->is_opening;
}

/* Call this once nothing refers to the volume. */
static void free_volume(struct ceph_volume *volume)
{
    join_opener(volume);
    close_image(volume);
    free(volume);
}

void ceph_volumes_reopen(struct ceph_pool *pool)
{
    CEPH_LOCKED(pool);

    list_for_each (struct ceph_volume, volume, &pool->volumes, member) {
        if (!volume->is_opening && volume->state == DISCARDED && !volume->ownership) {
            list_remove(&volume->member);
            free_volume(volume);
            continue;
        }
        /* An idle volume has no failing IO to tell it that its connection has been blocklisted. */
        if (!volume->is_opening && volume->state == OPEN &&
            volume->ownership->connection->is_blocklisted)
            ceph_volume_change_state(volume, OPEN, CLOSED);
        begin_opening_locked(volume);
    }
}

void ceph_volumes_note_growth(struct ceph_pool *pool, const struct volume_shape *shape)
{
    CEPH_LOCKED(pool);

    list_for_each (struct ceph_volume, volume, &pool->volumes, member) {
        if (strcmp(volume->id, shape->id) == 0 && volume->size_bytes < shape->size_bytes)
            volume->size_bytes = shape->size_bytes;
    }
}

/* While Ceph does not answer, each close would block one of the node's threads. Until the close
 * happens, the ownership record keeps this node's address, so a node that takes the volume over
 * still fences this node. */
static bool defer_close(struct ceph_volume *volume)
{
    CEPH_LOCKED(volume->pool);

    volume->state = DISCARDED;
    if (!ceph_answers_locked(volume->pool))
        return true;
    list_remove(&volume->member);
    return false;
}

static void close_volume(struct store *store)
{
    if (!defer_close(ceph_volume_of(store)))
        free_volume(ceph_volume_of(store));
}

void ceph_volumes_free_all(struct ceph_pool *pool)
{
    list_for_each (struct ceph_volume, volume, &pool->volumes, member)
        free_volume(volume);
}

/* Waits only briefly for the open, because a starting node must not wait for each of its volumes in
 * turn. Returns an error only if the failure is permanent. */
static int open_briefly(struct ceph_volume *volume)
{
    struct ceph_pool *pool = volume->pool;
    CEPH_LOCKED(pool);
    const struct timespec deadline = timespec_from_ms(monotonic_ms() + OPEN_WAIT_MS);

    list_append(&pool->volumes, &volume->member);
    begin_opening_locked(volume);
    while (volume->is_opening && monotonic_ms() >= pool->no_wait_until_ms) {
        if (pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &deadline))
            pool->no_wait_until_ms = monotonic_ms() + NO_WAIT_MS;
    }
    return !volume->is_opening && volume->state == UNUSABLE ? volume->last_failure : 0;
}

int ceph_volume_open(struct pool *pool, const struct volume_shape *shape,
                     UNUSED uint32_t block_bytes, struct store **store)
{
    struct ceph_volume *volume = malloc(sizeof(*volume));

    if (!volume)
        return -ENOMEM;
    *volume = (struct ceph_volume){
        .store = {.submit = ceph_io_submit,
                  .is_held = is_held,
                  .sync = sync_nothing,
                  .close = close_volume,
                  .map = ceph_io_map},
        .pool = ceph_pool_of(pool),
        .size_bytes = shape->size_bytes,
        .slots_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&volume->awaiting_slot);
    snprintf(volume->id, sizeof(volume->id), "%s", shape->id);
    int r = open_briefly(volume);
    if (r < 0)
        close_volume(&volume->store);
    else
        *store = &volume->store;
    return r;
}
