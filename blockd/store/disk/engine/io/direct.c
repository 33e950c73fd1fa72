/* IO that changes no map: reads, overwrites and block status. It takes no lock, unless the device's
 * sectors are too large for it. */
#include "blockd/store/disk/engine/io/piece.h"

enum {
    EXTENT_SEARCH_MAX_STEPS = 16384 /* so that block status does not hold up the worker */
};

/* Bytes of an object that follow each other on the device, or that are all a hole. */
struct run {
    uint64_t place; /* 0 for a hole */
    uint64_t bytes; /* 0 if the start is lost, or cannot be overwritten */
};

static struct run run_in_cluster(struct map_entry entry, uint32_t within)
{
    unsigned block = within / BLOCK_BYTES;
    uint32_t cluster = 0, mask = (uint16_t) ~(entry.own_mask | entry.base_mask);

    if (entry.own_mask >> block & 1) {
        cluster = entry.own;
        mask = entry.own_mask;
    } else if (entry.base_mask >> block & 1) {
        cluster = entry.base;
        mask = entry.base_mask;
    }
    return (struct run){cluster ? cluster * DISK_CLUSTER_BYTES + within : 0,
                        (block + __builtin_ctz(~(mask >> block))) * BLOCK_BYTES - within};
}

static struct run find_readable(struct disk *disk, const struct object *object, uint64_t offset)
{
    uint64_t index = offset / DISK_CLUSTER_BYTES;
    struct spot spot = tree_find(object, index);

    if (spot.is_lost)
        return (struct run){0};
    if (!spot.leaf)
        return (struct run){0, MIN(spot.end, INDEX_END) * DISK_CLUSTER_BYTES - offset};
    return run_in_cluster(tree_read_entry(disk, &spot, index), offset % DISK_CLUSTER_BYTES);
}

/* A cluster's part of the write is overwritten as a whole or not at all. The answer has to wait
 * until the entry is durable, since the write that has made the entry may still be waiting for
 * that. */
static struct run find_writable(struct piece *piece, uint64_t offset, uint32_t bytes)
{
    uint64_t index = offset / DISK_CLUSTER_BYTES;
    uint32_t from = offset % DISK_CLUSTER_BYTES,
             to = MIN(from + (uint64_t)bytes, DISK_CLUSTER_BYTES);
    struct spot spot = tree_find(object_of(piece->io), index);
    struct map_entry entry = tree_read_entry(piece->transfer.disk, &spot, index);

    if (blocks_touched(from, to) & ~entry.own_mask ||
        !entry_is_writable(piece->transfer.disk, &spot, entry))
        return (struct run){0};
    /* Another worker may have made the cluster a base while it was still shared. */
    if (tree_read_entry(piece->transfer.disk, &spot, index).own != entry.own)
        return (struct run){0};
    uint64_t ticket = spot.leaf->ticket;
    piece->ticket = MAX(piece->ticket, ticket);
    return (struct run){entry.own * DISK_CLUSTER_BYTES + from, to - from};
}

/* Becomes a reader, and finds the longest run at the start of the piece. */
static inline struct run enter_run(struct piece *piece, bool writes)
{
    struct disk *disk = piece->transfer.disk;
    uint32_t most = piece->end - piece->start;
    struct run run = {0};

    piece->reader = reader_enter(&disk->readers, lane_of_this_thread());
    while (run.bytes < most) {
        uint64_t offset = piece_offset(piece) + run.bytes;
        struct run next = writes ? find_writable(piece, offset, most - run.bytes)
                                 : find_readable(disk, object_of(piece->io), offset);

        if (!next.bytes || (run.bytes && next.place != (run.place ? run.place + run.bytes : 0)))
            break;
        run = (struct run){run.bytes ? run.place : next.place, MIN(run.bytes + next.bytes, most)};
    }
    return run;
}

/* On such a device, another client may be padding its write with old sectors of this block. */
static bool may_meet_padding(const struct piece *piece)
{
    return piece->io->has_rival && piece->transfer.disk->device.sector_bytes == BLOCK_BYTES;
}

bool try_to_overwrite(struct piece *piece)
{
    if (!piece_is_aligned(piece, piece->end - piece->start) || may_meet_padding(piece))
        return false;
    struct run run = enter_run(piece, true);
    if (!run.bytes) {
        reader_leave(&piece->reader);
        return false;
    }
    piece_limit_step(piece, run.bytes);
    piece_transfer(piece, piece->io->durable ? TRANSFER_DURABLE_WRITE : TRANSFER_WRITE,
                   piece_data(piece), run.place, run.bytes, piece_end_step);
    return true;
}

static void end_bounced_read(struct task *task)
{
    struct piece *piece = piece_of(task);
    struct disk *disk = piece->transfer.disk;

    if (task->status == 0)
        memcpy(piece_data(piece), piece->bounce->buffer + piece_offset(piece) % BLOCK_BYTES,
               piece->step_bytes);
    pthread_mutex_lock(&disk->lock);
    bounce_give_back_locked(&disk->bounces, piece->bounce);
    pthread_mutex_unlock(&disk->lock);
    piece->bounce = NULL;
    piece_end_step(task);
}

RARELY_CALLED static int read_through_bounce(struct piece *piece, struct run run)
{
    struct disk *disk = piece->transfer.disk;
    uint32_t skipped = run.place % BLOCK_BYTES;
    LOCKED(&disk->lock);

    piece_limit_step(piece, MIN(run.bytes, DISK_CLUSTER_BYTES));
    if (bounce_await_buffer_locked(&disk->bounces, &piece->transfer.task)) {
        reader_leave(&piece->reader);
        return WAITING;
    }
    piece->bounce = bounce_take_locked(&disk->bounces, NULL, 0);
    return piece_transfer(piece, TRANSFER_READ, piece->bounce->buffer, run.place - skipped,
                          roundup(skipped + piece->step_bytes, BLOCK_BYTES), end_bounced_read);
}

int read_step(struct piece *piece)
{
    struct run run = enter_run(piece, false);

    if (run.place && !piece_is_aligned(piece, run.bytes))
        return read_through_bounce(piece, run);
    piece_limit_step(piece, run.bytes);
    if (run.place)
        return piece_transfer(piece, TRANSFER_READ, piece_data(piece), run.place, run.bytes,
                              piece_end_step);
    reader_leave(&piece->reader);
    memset(piece_data(piece), 0, run.bytes);
    return run.bytes ? 0 : STORE_DAMAGED;
}

int find_extents(struct disk *disk, struct store_io *io)
{
    struct store_extent *extents = io->data;
    uint32_t most = io->first_extent_only ? 1 : STORE_MAX_EXTENTS, count = 0;
    uint64_t offset = io->offset, end = io->offset + io->bytes;
    AS_READER(&disk->readers);

    for (unsigned steps = 0; offset < end && steps < EXTENT_SEARCH_MAX_STEPS; steps++) {
        struct run run = find_readable(disk, object_of(io), offset);
        bool is_new = !count || extents[count - 1].is_hole != !run.place;

        if (!run.bytes || (is_new && count == most))
            break;
        if (is_new)
            extents[count++] = (struct store_extent){.is_hole = !run.place};
        extents[count - 1].bytes += MIN(run.bytes, end - offset);
        offset += run.bytes;
    }
    io->extent_count = count;
    return disk->failure ?: count ? 0 : STORE_DAMAGED;
}
