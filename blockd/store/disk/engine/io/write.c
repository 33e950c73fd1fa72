/* A write within one cluster that changes the map, or that needs a bounce buffer. It is planned
 * under the lock, then its data is written durably, and only then does the map get its blocks.
 * Otherwise a power cut could show this object what another had left in the cluster.
 *
 * If the entry's own cluster is shared, it becomes the base, and nothing is copied. If the entry
 * has a base already, the write is a merge, which copies one of the two or both into the new
 * cluster. */
#include "blockd/store/disk/engine/io/piece.h"

enum {
    PARTIAL_MERGE_MAX_BLOCKS = 2
};

struct plan {
    uint64_t index;
    uint32_t from, to; /* in bytes of the cluster */
    uint32_t padded_from, padded_to;
    struct spot spot;
    struct map_entry entry;
    bool is_writable, merges, bounces;
};

/* A block that is new to its cluster has to be written whole. In any other, no more is written than
 * the device needs, since an overwrite of the block's other sectors may be under way. */
static uint32_t unit_at(const struct disk *disk, const struct plan *plan, uint32_t byte)
{
    bool is_in_place = plan->is_writable && plan->entry.own_mask >> byte / BLOCK_BYTES & 1;

    return is_in_place ? disk->device.sector_bytes : BLOCK_BYTES;
}

static struct plan make_plan_locked(const struct piece *piece)
{
    const struct disk *disk = piece->transfer.disk;
    struct plan plan = {.index = piece_offset(piece) / DISK_CLUSTER_BYTES,
                        .from = piece_offset(piece) % DISK_CLUSTER_BYTES};

    plan.to = plan.from + piece->step_bytes;
    plan.spot = tree_find(object_of(piece->io), plan.index);
    plan.entry = tree_entry_locked(&plan.spot, plan.index);
    plan.is_writable = entry_is_writable(disk, &plan.spot, plan.entry);
    plan.merges = !plan.is_writable && plan.entry.own_mask && plan.entry.base_mask;
    plan.padded_from = plan.from & -unit_at(disk, &plan, plan.from);
    plan.padded_to = roundup(plan.to, unit_at(disk, &plan, plan.to - 1));
    /* Another client's write must not land between the read and the write of padding. Writes
     * through a bounce buffer take turns at a cluster. */
    plan.bounces = plan.merges || piece->io->op == STORE_ZERO || plan.padded_from < plan.from ||
                   plan.padded_to > plan.to || !piece_is_aligned(piece, piece->step_bytes) ||
                   piece->io->has_rival;
    return plan;
}

/* Old blocks are copied only once the overwrites from before a snapshot have reached them. */
static int await_turn_locked(struct piece *piece, const struct plan *plan)
{
    struct disk *disk = piece->transfer.disk;
    struct object *object = object_of(piece->io);
    struct task *task = &piece->transfer.task;

    if (disk->failure || plan->spot.is_lost)
        return disk->failure ?: STORE_DAMAGED;
    if (bounce_await_entries_locked(&disk->bounces, task, object, plan->index, plan->index + 1))
        return WAITING;
    if (plan->bounces && object->unsettled_shares)
        return stall_locked(disk, task);
    if (plan->bounces && bounce_await_buffer_locked(&disk->bounces, task))
        return WAITING;
    if (plan->is_writable)
        return 0;
    struct demand demand =
        entry_demand_locked(object, &plan->spot, true, &state_of(piece->io)->awaited_round);
    return admit_locked(disk, task, &demand);
}

/* This changes nothing that a read could see, and lets other writes use the new cluster at once. */
static void give_new_cluster_locked(struct disk *disk, struct object *object, struct plan *plan)
{
    struct map_entry *entry = &plan->entry;

    if (entry->own_mask)
        *entry = (struct map_entry){.base = entry->own, .base_mask = entry->own_mask};
    change_to_new_cluster_locked(disk, object, plan->index, entry);
}

/* The part of an entry that stays where it is, as the new base. A merge writes all from the first
 * block that it copies to the last, so with more than a few it may as well copy the whole cluster.
 * That is then read in one piece, and the write after the next snapshot copies nothing. */
static struct map_entry part_to_keep(struct map_entry entry, uint16_t touched, uint32_t unreadable)
{
    struct map_entry own = {.base = entry.own, .base_mask = entry.own_mask & ~touched},
                     base = {.base = entry.base, .base_mask = entry.base_mask & ~touched};
    int own_blocks = __builtin_popcount(own.base_mask),
        base_blocks = __builtin_popcount(base.base_mask);

    if (unreadable)
        return unreadable == entry.own ? own : base;
    if (MIN(own_blocks, base_blocks) > PARTIAL_MERGE_MAX_BLOCKS)
        return (struct map_entry){0};
    return own_blocks > base_blocks ? own : base;
}

/* Returns the blocks to carry over. The old cluster gets an extra reference, so that it is not
 * overwritten if its snapshot goes while it is being copied. */
static uint16_t begin_merge_locked(struct piece *piece, const struct plan *plan)
{
    struct disk *disk = piece->transfer.disk;
    struct bounce *bounce = piece->bounce;
    uint16_t touched = blocks_touched(plan->from, plan->to);
    struct map_entry kept = part_to_keep(plan->entry, touched, piece->unreadable);
    uint16_t carried = (plan->entry.own_mask | plan->entry.base_mask) & ~(touched | kept.base_mask);

    bounce->merged = (struct map_entry){space_take_cluster(&disk->space), kept.base,
                                        carried | touched, kept.base_mask};
    space_hold(&disk->space, plan->entry.own);
    bounce->spent_pages = object_spend_reserve_locked(disk, object_of(piece->io), FRAME_PAGES);
    bounce->from = mask_start(carried | touched);
    bounce->to = mask_end(carried | touched);
    return carried;
}

static void prepare_bounce_locked(struct piece *piece, const struct plan *plan)
{
    struct bounce *bounce = piece->bounce =
        bounce_take_locked(&piece->transfer.disk->bounces, object_of(piece->io), plan->index);
    uint16_t needed = 0;

    bounce->from = plan->padded_from;
    bounce->to = plan->padded_to;
    if (plan->padded_from < plan->from)
        needed |= blocks_touched(plan->from, plan->from + 1);
    if (plan->padded_to > plan->to)
        needed |= blocks_touched(plan->to - 1, plan->to);
    if (plan->merges)
        needed |= begin_merge_locked(piece, plan);
    bounce->to_fetch = plan->entry;
    bounce->to_fetch.own_mask &= needed;
    bounce->to_fetch.base_mask &= needed;
    bounce->to_zero = needed & ~(plan->entry.own_mask | plan->entry.base_mask);
}

static int plan_write(struct piece *piece)
{
    struct disk *disk = piece->transfer.disk;
    LOCKED(&disk->lock);
    struct plan plan = make_plan_locked(piece);
    int r = await_turn_locked(piece, &plan);

    if (r != 0)
        return r;
    if (plan.is_writable)
        piece->ticket = MAX(piece->ticket, plan.spot.leaf->ticket);
    else if (!plan.merges)
        give_new_cluster_locked(disk, object_of(piece->io), &plan);
    if (plan.bounces)
        prepare_bounce_locked(piece, &plan);
    piece->own = plan.entry.own;
    piece->filled = blocks_touched(plan.from, plan.to) & ~(plan.merges ? 0 : plan.entry.own_mask);
    piece->reader = reader_enter(&disk->readers, lane_of_this_thread());
    return 0;
}

int write_step(struct piece *piece, uint32_t bytes)
{
    piece_limit_step(piece, bytes);
    int r = plan_write(piece);
    if (r != 0)
        return r;
    if (piece->bounce)
        return rewrite_begin(piece);
    return piece_transfer(piece, TRANSFER_DURABLE_WRITE, piece_data(piece),
                          piece->own * DISK_CLUSTER_BYTES +
                              piece_offset(piece) % DISK_CLUSTER_BYTES,
                          bytes, write_end);
}

static struct map_entry entry_after(const struct piece *piece, struct map_entry entry)
{
    if (piece->bounce && piece->bounce->merged.own)
        entry = piece->bounce->merged;
    entry.own_mask |= piece->filled;
    entry.base_mask &= ~piece->filled;
    entry.base = entry.base_mask ? entry.base : 0;
    return entry;
}

/* If the entry has lost the cluster meanwhile, or the change has to wait, the write is done again.
 */
static int commit_locked(struct piece *piece)
{
    struct disk *disk = piece->transfer.disk;
    struct object *object = object_of(piece->io);
    uint64_t index = piece_offset(piece) / DISK_CLUSTER_BYTES;
    struct spot spot = tree_find(object, index);
    struct map_entry entry = tree_entry_locked(&spot, index);
    struct demand demand =
        entry_demand_locked(object, &spot, false, &state_of(piece->io)->awaited_round);

    if (entry.own != piece->own) {
        task_yield(&piece->transfer.task);
        return WAITING;
    }
    int r = admit_locked(disk, &piece->transfer.task, &demand);
    if (r == 0)
        piece->ticket = change_entry_locked(disk, object, index, entry_after(piece, entry));
    return r;
}

static void end_bounce_locked(struct piece *piece, bool is_committed)
{
    struct disk *disk = piece->transfer.disk;
    struct object *object = object_of(piece->io);
    struct bounce *bounce = piece->bounce;

    if (bounce->merged.own) {
        space_drop(&disk->space, bounce->merged.own);
        retire_cluster_locked(disk, piece->own);
    }
    if (!is_committed && !object->is_gone)
        object_set_reserve_locked(disk, object, object->reserved_pages + bounce->spent_pages);
    bounce_give_back_locked(&disk->bounces, bounce);
    piece->bounce = NULL;
}

/* Adds the step's blocks to the map if they have been written, and lets go of what it holds. */
static int close_step(struct piece *piece, int status)
{
    LOCKED(&piece->transfer.disk->lock);

    piece->transfer.task.resume = piece_retry;
    if (status == 0 && piece->filled)
        status = commit_locked(piece);
    if (piece->bounce)
        end_bounce_locked(piece, status == 0);
    reader_leave(&piece->reader);
    return status;
}

void write_end(struct task *task)
{
    int r = close_step(piece_of(task), task->status);

    if (r == WAITING)
        return;
    task->status = r;
    piece_end_step(task);
}

/* The step is tried once more, and then reads as little of that cluster as it can. */
void write_end_unread(struct task *task)
{
    struct piece *piece = piece_of(task);

    close_step(piece, task->status);
    if (piece->unreadable) {
        piece_fail_unwritten(piece, task->status);
        return;
    }
    piece->unreadable = piece->transfer.offset / DISK_CLUSTER_BYTES;
    task->status = 0;
    piece_retry(task);
}
