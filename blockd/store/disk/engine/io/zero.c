/* Discards and write-zeroes. Whole blocks are taken out of the map, one leaf at a time. Only a part
 * of a block is written with zeros. */
#include "blockd/store/disk/engine/io/piece.h"

/* Without an entry, it drops the leaf. */
static int change_or_wait_locked(struct piece *piece, const struct spot *spot, uint64_t index,
                                 struct map_entry *entry, bool takes_cluster)
{
    struct disk *disk = piece->transfer.disk;
    struct object *object = object_of(piece->io);
    struct demand demand =
        entry_demand_locked(object, spot, takes_cluster, &state_of(piece->io)->awaited_round);
    int r = admit_locked(disk, &piece->transfer.task, &demand);

    if (r != 0)
        return r;
    if (!entry)
        change_drop_leaf_locked(disk, object, index);
    else if (takes_cluster)
        change_to_new_cluster_locked(disk, object, index, entry);
    else
        change_entry_locked(disk, object, index, *entry);
    return 0;
}

/* A thick object needs no clusters for that, since it has a reserve. */
static bool wants_clusters(const struct piece *piece)
{
    return piece->io->keep_allocated && !object_of(piece->io)->thick;
}

static bool frees_clusters(const struct piece *piece)
{
    return !piece->io->keep_allocated && !object_of(piece->io)->thick;
}

static int clear_blocks_locked(struct piece *piece, uint64_t index, uint16_t blocks)
{
    struct spot spot = tree_find(object_of(piece->io), index);
    const struct map_entry old = tree_entry_locked(&spot, index);
    struct map_entry entry = {old.own, old.base, old.own_mask & ~blocks, old.base_mask & ~blocks};

    if (!entry.base_mask)
        entry.base = 0;
    if (!entry.own_mask &&
        (frees_clusters(piece) || !entry_is_writable(piece->transfer.disk, &spot, old)))
        entry.own = 0;
    bool takes_cluster = wants_clusters(piece) && !entry.own;
    if (!takes_cluster && memcmp(&entry, &old, sizeof(old)) == 0)
        return 0;
    if (frees_clusters(piece) && !entry.own && !entry.base && spot.leaf->used_entries == 1)
        return change_or_wait_locked(piece, &spot, index, NULL, false);
    return change_or_wait_locked(piece, &spot, index, &entry, takes_cluster);
}

/* Moves the piece's start as it goes, so that a retry need not begin again. */
static int clear_entries_locked(struct piece *piece, uint64_t end)
{
    while (piece_offset(piece) < end) {
        uint32_t from = piece_offset(piece) % DISK_CLUSTER_BYTES;
        uint32_t bytes = MIN(end - piece_offset(piece), DISK_CLUSTER_BYTES - from);
        int r = clear_blocks_locked(piece, piece_offset(piece) / DISK_CLUSTER_BYTES,
                                    blocks_touched(from, from + bytes));
        if (r != 0)
            return r;
        piece->start += bytes;
    }
    return 0;
}

static int clear_in_leaf_locked(struct piece *piece, const struct spot *spot, uint64_t end)
{
    uint64_t offset = piece_offset(piece), index = offset / DISK_CLUSTER_BYTES;
    uint64_t leaf_bytes = FANOUT * DISK_CLUSTER_BYTES;

    end = MIN(end, offset - offset % leaf_bytes + leaf_bytes);
    if (bounce_await_entries_locked(&piece->transfer.disk->bounces, &piece->transfer.task,
                                    object_of(piece->io), index, howmany(end, DISK_CLUSTER_BYTES)))
        return WAITING;
    bool drops_leaf = frees_clusters(piece) && end - offset == leaf_bytes;
    int r = drops_leaf ? change_or_wait_locked(piece, spot, index, NULL, false)
                       : clear_entries_locked(piece, end);
    if (r != 0)
        return r;
    piece->start = end - piece->io->offset;
    /* The worker's other IO gets a turn after each leaf. */
    piece->transfer.task.status = 0;
    task_yield(&piece->transfer.task);
    return WAITING;
}

/* Even for a hole the answer waits for the journal, since the hole may not be durable yet. */
static void cover_changes_locked(struct piece *piece)
{
    piece->ticket = journal_ticket_locked(&piece->transfer.disk->journal);
}

static int clear_whole_blocks(struct piece *piece, uint32_t bytes)
{
    uint64_t offset = piece_offset(piece);
    LOCKED(&piece->transfer.disk->lock);
    struct spot spot = tree_find(object_of(piece->io), offset / DISK_CLUSTER_BYTES);
    int r = 0;

    if (spot.is_lost)
        return STORE_DAMAGED;
    if (spot.leaf || wants_clusters(piece))
        r = clear_in_leaf_locked(piece, &spot, offset + bytes);
    else
        piece->step_bytes = MIN(bytes, MIN(spot.end, INDEX_END) * DISK_CLUSTER_BYTES - offset);
    cover_changes_locked(piece);
    return r;
}

static bool starts_in_hole(struct piece *piece)
{
    uint64_t index = piece_offset(piece) / DISK_CLUSTER_BYTES;
    LOCKED(&piece->transfer.disk->lock);
    struct spot spot = tree_find(object_of(piece->io), index);
    struct map_entry entry = tree_entry_locked(&spot, index);

    cover_changes_locked(piece);
    return !spot.is_lost && !((entry.own_mask | entry.base_mask) >>
                                  piece_offset(piece) / BLOCK_BYTES % CLUSTER_BLOCKS &
                              1);
}

int zero_step(struct piece *piece)
{
    uint32_t left = piece->end - piece->start, within = piece_offset(piece) % BLOCK_BYTES;

    if (piece->io->is_discard && object_of(piece->io)->thick) {
        piece->step_bytes = left;
        return 0;
    }
    if (!within && left >= BLOCK_BYTES)
        return clear_whole_blocks(piece, left - left % BLOCK_BYTES);
    piece->step_bytes = MIN(left, BLOCK_BYTES - within);
    return starts_in_hole(piece) ? 0 : write_step(piece, piece->step_bytes);
}
