/* IO on one RBD image, through librbd's asynchronous calls. librbd's cache is off, so a write that
 * Ceph has acknowledged is durable, and no IO has to flush first. */
#include <string.h>
#include <sys/param.h>

#include "blockd/store/ceph/volume.h"
#include "common/clock.h"

enum {
    MAP_CELL_UNIT_BYTES = 64 * KIB,
    /* Each write to a clone, however small, may hold a whole object of the parent in memory. So
     * only this many run at a time. */
    CLONE_WRITE_SLOTS = 32,
    FULL_MS = 3000, /* by then the pool's `fullness` is up to date */
};

enum step {
    ARRIVED,
    HAS_SLOT,
};

/* Returns the volume's image, or NULL if the volume is not open. Call leave() when done with the
 * image. */
static rbd_image_t enter(struct ceph_volume *volume)
{
    volume->under_way++;
    if (volume->state == OPEN)
        return volume->ownership->image;
    volume->under_way--;
    return NULL;
}

/* Returns -EAGAIN if the connection or RBD's lock has been lost. Reopening the volume then shows
 * whether another node has taken it over. */
static int leave(struct ceph_volume *volume, int status)
{
    bool is_cut_off = status == CEPH_BLOCKLISTED || status == -EROFS;

    if (status == CEPH_BLOCKLISTED)
        volume->ownership->connection->is_blocklisted = true;
    if (is_cut_off)
        ceph_volume_change_state(volume, OPEN, CLOSED);
    volume->under_way--;
    return is_cut_off ? -EAGAIN : status;
}

static void run(struct store_io *io);

/* Returns false if no slot is free. The IO is then run again once it has been given a slot. */
static bool take_slot(struct ceph_volume *volume, struct store_io *io)
{
    LOCKED(&volume->slots_lock);

    io->step = HAS_SLOT;
    if (volume->slots_taken == CLONE_WRITE_SLOTS) {
        list_append(&volume->awaiting_slot, &io->ring_op.link);
        return false;
    }
    volume->slots_taken++;
    return true;
}

static void run_with_slot(struct message *message)
{
    run(CONTAINER_OF(message, struct store_io, message));
}

static void pass_slot(struct ceph_volume *volume)
{
    LOCKED(&volume->slots_lock);

    if (list_is_empty(&volume->awaiting_slot)) {
        volume->slots_taken--;
        return;
    }
    struct store_io *next = list_first(&volume->awaiting_slot, struct store_io, ring_op.link);
    list_remove(&next->ring_op.link);
    mailbox_post(&next->ring->mailbox, &next->message, run_with_slot);
}

/* librbd truncates a write at the end of an image that has been shrunk, and reports success. */
static void finish(struct store_io *io, int status)
{
    struct ceph_volume *volume = ceph_volume_of(io->store);

    if (io->step == HAS_SLOT)
        pass_slot(volume);
    io->sync_failed = volume->state == SHRUNK;
    io->done(io, io->sync_failed ? -ENODATA : status);
}

static void prepare_pause(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    static struct __kernel_timespec pause = {.tv_nsec = 20 * NS_PER_MS};

    io_uring_prep_timeout(entry, &pause, 0, 0);
}

static void after_pause(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);
    enum ceph_volume_state state = ceph_volume_of(io->store)->state;

    if (state == CLOSED || state == OPEN)
        run(io);
    else
        finish(io, state == TAKEN_OVER ? STORE_TAKEN_OVER : -ENOENT);
}

static void try_later(struct store_io *io)
{
    io->ring_op.prepare = prepare_pause;
    io->ring_op.complete = after_pause;
    ring_queue(io->ring, &io->ring_op);
}

static void complete_on_worker(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    if (io->status == -EAGAIN)
        try_later(io);
    else
        finish(io, io->status);
}

static void complete(struct store_io *io, ssize_t result)
{
    bool is_short = io->op == STORE_READ && result >= 0 && result < io->bytes;

    io->status = leave(ceph_volume_of(io->store), is_short ? -ENODATA : MIN(result, 0));
    mailbox_post(&io->ring->mailbox, &io->message, complete_on_worker);
}

/* On a thread of librbd. */
static void on_completion(rbd_completion_t completion, void *context)
{
    struct store_io *io = context;
    ssize_t result = ceph.rbd_aio_get_return_value(completion);

    ceph.rbd_aio_release(completion);
    if (result == -ENOSPC || result == -EDQUOT)
        ceph_volume_of(io->store)->full_until_ms = monotonic_ms() + FULL_MS;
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

/* In a full pool, Ceph refuses only writes that add an object or lengthen one. That lets two
 * harmful kinds of write through, so they are refused here:
 * - A write into a hole, or over a snapshot's data, takes space, even the last space on a disk.
 * - In a clone that has snapshots, librbd first copies the parent's object and then sends the
 *   write, even if the copy fails. If space is freed between the two, the rest of the object reads
 *   as zeros. */
static bool lacks_space(struct ceph_volume *volume, const struct store_io *io)
{
    enum ceph_fullness fullness = volume->pool->fullness;

    if (io->op == STORE_WRITE && fullness == CEPH_DISKS_FULL)
        return true;
    return volume->has_snapshots &&
           (io->op == STORE_WRITE || (io->op == STORE_ZERO && volume->is_clone)) &&
           (fullness != CEPH_HAS_ROOM || monotonic_ms() < volume->full_until_ms);
}

static void send_to_ceph(rbd_image_t image, struct store_io *io)
{
    rbd_completion_t completion;

    ceph.rbd_aio_create_completion(io, on_completion, &completion);
    int r = start(image, io, completion);
    if (r < 0) {
        ceph.rbd_aio_release(completion);
        complete(io, r);
    }
}

static void run(struct store_io *io)
{
    struct ceph_volume *volume = ceph_volume_of(io->store);
    rbd_image_t image = enter(volume);

    if (!image)
        try_later(io);
    else if (lacks_space(volume, io))
        complete(io, -ENOSPC);
    else if (volume->is_clone && store_op_changes(io->op) && io->step == ARRIVED &&
             !take_slot(volume, io))
        leave(volume, 0);
    else
        send_to_ceph(image, io);
}

void ceph_io_submit(struct store *store, struct ring *ring, struct store_io *io)
{
    io->ring = ring;
    io->store = store;
    io->step = ARRIVED;
    io->sync_failed = false;
    if (io->op == STORE_MAP || io->only_asks)
        extent_thread_submit(ceph_volume_of(store)->pool->extent_thread, io);
    else
        run(io);
}

int ceph_volume_check_size(struct ceph_volume *volume, rbd_image_t image)
{
    /* Read first, as the image grows first. */
    uint64_t needed_bytes = volume->size_bytes, bytes = 0;

    return ceph.rbd_get_size(image, &bytes) ?: bytes < needed_bytes ? -ENODATA : 0;
}

/* The range of a STORE_MAP, divided into at most STORE_MAX_EXTENTS cells. */
struct data_map {
    const struct store_io *io;
    uint64_t cell_bytes;
    bool has_data[STORE_MAX_EXTENTS];
};

static int note_data(uint64_t offset, size_t bytes, int exists, void *context)
{
    struct data_map *data_map = context;
    const struct store_io *io = data_map->io;
    uint64_t end = MIN(offset + bytes, io->offset + io->bytes);

    for (uint64_t at = MAX(offset, io->offset); exists && at < end;) {
        uint64_t cell = (at - io->offset) / data_map->cell_bytes;

        data_map->has_data[cell] = true;
        at = io->offset + (cell + 1) * data_map->cell_bytes;
    }
    return io->op == STORE_MAP && io->first_extent_only && data_map->has_data[0] &&
                   end - io->offset >= 4 * MIB
               ? -ECANCELED
               : 0;
}

/* librbd reports nothing beyond the end of the image, which looks like a hole. So the size is
 * checked too. */
static int find_data(struct ceph_volume *volume, rbd_image_t image, struct data_map *data_map)
{
    const struct store_io *io = data_map->io;
    int r = ceph.rbd_diff_iterate2(image, NULL, io->offset, io->bytes, true, false, note_data,
                                   data_map);

    return r < 0 && r != -ECANCELED ? r : ceph_volume_check_size(volume, image);
}

/* After a failure the whole range is reported as data, which is always safe. */
static void map_range(struct ceph_volume *volume, struct data_map *data_map)
{
    rbd_image_t image = enter(volume);

    if (!image || leave(volume, find_data(volume, image, data_map)) < 0)
        memset(data_map->has_data, true, sizeof(data_map->has_data));
}

/* A discard takes space only in a clone, which has to copy its parent's data around the hole. */
static bool needs_space(struct ceph_volume *volume, struct data_map *data_map)
{
    const struct store_io *io = data_map->io;

    if (io->op == STORE_ZERO)
        return volume->is_clone && (io->offset | io->bytes) % CEPH_OBJECT_BYTES;
    if (volume->has_snapshots || volume->is_clone)
        return true;
    map_range(volume, data_map);
    return memchr(data_map->has_data, false, howmany(io->bytes, data_map->cell_bytes));
}

int ceph_io_map(struct store_io *io)
{
    struct data_map data_map = {
        io, .cell_bytes =
                roundup(howmany((uint64_t)io->bytes, STORE_MAX_EXTENTS), MAP_CELL_UNIT_BYTES)};
    struct store_extent *extents = io->data;

    if (io->only_asks)
        return needs_space(ceph_volume_of(io->store), &data_map) ? -ENOSPC : 0;
    map_range(ceph_volume_of(io->store), &data_map);
    io->extent_count = 0;
    for (uint64_t at = 0, cell = 0; at < io->bytes; at += data_map.cell_bytes, cell++) {
        if (cell && data_map.has_data[cell] != data_map.has_data[cell - 1] && io->first_extent_only)
            break;
        if (!cell || data_map.has_data[cell] != data_map.has_data[cell - 1])
            extents[io->extent_count++] =
                (struct store_extent){.is_hole = !data_map.has_data[cell]};
        extents[io->extent_count - 1].bytes += MIN(data_map.cell_bytes, io->bytes - at);
    }
    return 0;
}
