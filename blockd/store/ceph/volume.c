/* IO on one RBD image, through librbd's asynchronous calls. Without a cache, a write that Ceph has
 * answered is durable, so nothing here ever has to flush first. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "blockd/store/ceph/internal.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    MAP_GRAIN_BYTES = 64 * KIB,
    OPENERS_MAX = 32,
    OPEN_PATIENCE_MS = 3000,
    HURRY_MS = 30000,
};

enum state {
    CLOSED, /* IO waits, until it has been opened */
    OPEN,
    TAKEN_OVER,
    UNUSABLE,
};

struct ceph_volume {
    struct store store;
    struct ceph_pool *pool;
    char id[ID_SIZE];
    uint64_t size_bytes;

    /* The tenure changes only while it is not OPEN and nothing is under way. */
    _Atomic enum state state;
    atomic_uint under_way;
    struct ceph_tenure *tenure;

    /* Under the pool's lock. */
    struct list member;
    bool is_opening, has_opener;
    pthread_t opener;
    int last_failure; /* the opener's, while it runs */
};

static struct ceph_volume *volume_of(struct store *store)
{
    return CONTAINER_OF(store, struct ceph_volume, store);
}

/* Returns its image, to be followed by leave(); or NULL unless it is open. */
static rbd_image_t enter(struct ceph_volume *volume)
{
    volume->under_way++;
    if (volume->state == OPEN)
        return volume->tenure->image;
    volume->under_way--;
    return NULL;
}

/* Gives -EAGAIN if it was the connection or the lock that has been lost. Whether to another node
 * shows when it is opened anew. */
static int leave(struct ceph_volume *volume, int status)
{
    bool is_cut_off = status == CEPH_BLOCKLISTED || status == -EROFS;

    if (status == CEPH_BLOCKLISTED)
        volume->tenure->link->is_blocklisted = true;
    if (is_cut_off)
        volume->state = CLOSED;
    volume->under_way--;
    return is_cut_off ? -EAGAIN : status;
}

static void submit(struct store *store, struct ring *ring, struct store_io *io);

static void prepare_pause(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    static struct __kernel_timespec pause = {.tv_nsec = 20 * NS_PER_MS};

    io_uring_prep_timeout(entry, &pause, 0, 0);
}

static void after_pause(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    enum state state = volume_of(io->store)->state;

    if (state == TAKEN_OVER || state == UNUSABLE)
        io->done(io, state == UNUSABLE ? -ENOENT : STORE_TAKEN_OVER);
    else
        submit(io->store, io->ring, io);
}

static void try_later(struct store_io *io)
{
    io->ring_op.prepare = prepare_pause;
    io->ring_op.complete = after_pause;
    ring_queue(io->ring, &io->ring_op);
}

static void complete_on_worker(struct letter *letter)
{
    struct store_io *io = CONTAINER_OF(letter, struct store_io, letter);

    if (io->status == -EAGAIN)
        try_later(io);
    else
        io->done(io, io->status);
}

static void complete(struct store_io *io, ssize_t result)
{
    bool is_short = io->op == STORE_READ && result >= 0 && result < io->bytes;

    io->status = leave(volume_of(io->store), is_short ? -ENODATA : MIN(result, 0));
    mailbox_post(&io->ring->mailbox, &io->letter, complete_on_worker);
}

/* On a thread of librbd. */
static void on_completion(rbd_completion_t completion, void *io)
{
    ssize_t result = ceph.rbd_aio_get_return_value(completion);

    ceph.rbd_aio_release(completion);
    complete(io, result);
}

static int start(rbd_image_t image, struct store_io *io, rbd_completion_t completion)
{
    switch (io->op) {
    case STORE_READ:
        return ceph.rbd_aio_read(image, io->offset, io->bytes, io->data, completion);
    case STORE_WRITE:
        return ceph.rbd_aio_write(image, io->offset, io->bytes, io->data, completion);
    case STORE_ZERO:
        return ceph.rbd_aio_write_zeroes(image, io->offset, io->bytes, completion, 0, 0);
    default:
        return ceph.rbd_aio_flush(image, completion);
    }
}

static void submit(struct store *store, struct ring *ring, struct store_io *io)
{
    struct ceph_volume *volume = volume_of(store);
    rbd_completion_t completion;

    io->ring = ring;
    io->store = store;
    io->sync_failed = false;
    if (io->op == STORE_MAP) {
        mapper_submit(volume->pool->mapper, io);
        return;
    }
    rbd_image_t image = enter(volume);
    if (!image) {
        try_later(io);
        return;
    }
    ceph.rbd_aio_create_completion(io, on_completion, &completion);
    int r = start(image, io, completion);
    if (r < 0) {
        ceph.rbd_aio_release(completion);
        complete(io, r);
    }
}

/* The range, cut into at most as many cells as there can be extents. */
struct survey {
    const struct store_io *io;
    uint64_t cell_bytes;
    bool has_data[STORE_MAX_EXTENTS];
};

static int note_data(uint64_t offset, size_t bytes, int exists, void *context)
{
    struct survey *survey = context;
    const struct store_io *io = survey->io;
    uint64_t end = MIN(offset + bytes, io->offset + io->bytes);

    for (uint64_t at = MAX(offset, io->offset); exists && at < end;) {
        uint64_t cell = (at - io->offset) / survey->cell_bytes;

        survey->has_data[cell] = true;
        at = io->offset + (cell + 1) * survey->cell_bytes;
    }
    return io->first_extent_only && survey->has_data[0] && end - io->offset >= 4 * MIB ? -ECANCELED
                                                                                       : 0;
}

/* Calling it data is never wrong. */
static void survey_range(struct ceph_volume *volume, struct survey *survey)
{
    const struct store_io *io = survey->io;
    rbd_image_t image = enter(volume);
    int r = image ? leave(volume, ceph.rbd_diff_iterate2(image, NULL, io->offset, io->bytes, true,
                                                         false, note_data, survey))
                  : -EAGAIN;

    if (r < 0 && r != -ECANCELED)
        memset(survey->has_data, true, sizeof(survey->has_data));
}

static int map_extents(struct store_io *io)
{
    struct survey survey = {
        io,
        .cell_bytes = roundup(howmany((uint64_t)io->bytes, STORE_MAX_EXTENTS), MAP_GRAIN_BYTES)};
    struct store_extent *extents = io->data;

    survey_range(volume_of(io->store), &survey);
    io->extent_count = 0;
    for (uint64_t at = 0, cell = 0; at < io->bytes; at += survey.cell_bytes, cell++) {
        if (cell && survey.has_data[cell] != survey.has_data[cell - 1] && io->first_extent_only)
            break;
        if (!cell || survey.has_data[cell] != survey.has_data[cell - 1])
            extents[io->extent_count++] = (struct store_extent){.is_hole = !survey.has_data[cell]};
        extents[io->extent_count - 1].bytes += MIN(survey.cell_bytes, io->bytes - at);
    }
    return 0;
}

/* Until it is open, an earlier process of this node may not have been blocklisted. */
static bool is_held(struct store *store)
{
    return volume_of(store)->state == CLOSED;
}

static int sync_nothing(UNUSED struct store *store)
{
    return 0;
}

static int open_image(struct ceph_volume *volume)
{
    uint64_t size_bytes = 0;

    ceph_tenure_end(&volume->tenure);
    int r = ceph_tenure_begin(volume->pool, volume->id, 0, &volume->tenure);
    r = r ?: ceph_tenure_open(volume->tenure);
    r = r ?: ceph.rbd_get_size(volume->tenure->image, &size_bytes);
    if (r == 0 && size_bytes < volume->size_bytes)
        r = -ENODATA;
    if (r == -ENOENT && volume->tenure)
        volume->tenure->is_gone = true;
    if (r < 0)
        ceph_tenure_end(&volume->tenure);
    return r;
}

static void try_to_open(struct ceph_volume *volume)
{
    int r = open_image(volume);

    if (r == STORE_TAKEN_OVER)
        log_warning("volume %s has been taken over by another node", volume->id);
    else if (r < 0 && r != volume->last_failure)
        log_warning("volume %s cannot be opened in Ceph: %s", volume->id,
                    r == -EROFS ? "another program has its lock" : strerror(-r));
    volume->last_failure = r;
    if (r == 0 || r == STORE_TAKEN_OVER)
        volume->state = r ? TAKEN_OVER : OPEN;
    else if (r == -ENOENT || r == -ENODATA || r == -ENOTSUP)
        volume->state = UNUSABLE;
}

static void *opener_thread(void *argument)
{
    struct ceph_volume *volume = argument;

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

/* With the lock held. It has a thread of its own, since one image can hang while the others work.
 */
static void begin_opening(struct ceph_volume *volume)
{
    if (volume->is_opening || volume->state != CLOSED || volume->under_way ||
        volume->pool->opener_count == OPENERS_MAX)
        return;
    join_opener(volume);
    volume->is_opening = volume->has_opener =
        pthread_create(&volume->opener, NULL, opener_thread, volume) == 0;
    volume->pool->opener_count += volume->is_opening;
}

void ceph_volumes_reopen(struct ceph_pool *pool)
{
    CEPH_LOCKED(pool);

    list_for_each (struct ceph_volume, volume, &pool->volumes, member) {
        /* One that is idle would not notice otherwise. */
        if (!volume->is_opening && volume->state == OPEN && volume->tenure->link->is_blocklisted)
            volume->state = CLOSED;
        begin_opening(volume);
    }
}

static void close_volume(struct store *store)
{
    struct ceph_volume *volume = volume_of(store);
    struct ceph_pool *pool = volume->pool;

    pthread_mutex_lock(&pool->lock);
    list_remove(&volume->member);
    pthread_mutex_unlock(&pool->lock);
    join_opener(volume);
    ceph_tenure_end(&volume->tenure);
    free(volume);
}

/* A node that starts must not wait for each of its volumes in turn. Gives a failure that is final.
 */
static int open_briefly(struct ceph_volume *volume)
{
    struct ceph_pool *pool = volume->pool;
    CEPH_LOCKED(pool);
    const struct timespec deadline = timespec_from_ms(monotonic_ms() + OPEN_PATIENCE_MS);

    list_append(&pool->volumes, &volume->member);
    begin_opening(volume);
    while (volume->is_opening && monotonic_ms() >= pool->hurried_until_ms) {
        if (pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &deadline))
            pool->hurried_until_ms = monotonic_ms() + HURRY_MS;
    }
    return !volume->is_opening && volume->state == UNUSABLE ? volume->last_failure : 0;
}

int ceph_volume_open(struct pool *pool, const struct volume_shape *shape,
                     UNUSED uint32_t block_bytes, struct store **store)
{
    struct ceph_volume *volume = malloc(sizeof(*volume));

    if (!volume)
        return -ENOMEM;
    *volume = (struct ceph_volume){{submit, is_held, sync_nothing, close_volume, map_extents},
                                   ceph_pool_of(pool),
                                   .size_bytes = shape->size_bytes};
    snprintf(volume->id, sizeof(volume->id), "%s", shape->id);
    int r = open_briefly(volume);
    if (r < 0)
        close_volume(&volume->store);
    else
        *store = &volume->store;
    return r;
}
