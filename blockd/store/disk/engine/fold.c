#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"

enum {
    ENTRIES_AT_ONCE = 8,
    LEAVES_PER_TURN = 64,
    READERS_POLL_NS = 100 * 1000,
};

struct turn {
    struct disk *disk;
    struct ring *ring;
    struct disk_pacer pacer;
    struct object *object;
    uint64_t index; /* where the search goes on */
    size_t count;
    struct bounce *bounces[ENTRIES_AT_ONCE];
    struct map_entry entries[ENTRIES_AT_ONCE];
};

static bool can_fold(const struct disk *disk, const struct spot *spot, struct map_entry entry)
{
    return entry.base && entry_is_writable(disk, spot, entry) &&
           space_references(&disk->space, entry.base) == 1;
}

/* Returns false if the entry or all buffers are in use. */
static bool try_to_claim(struct turn *turn)
{
    struct bounces *bounces = &turn->disk->bounces;
    LOCKED(&turn->disk->lock);

    if (list_is_empty(&bounces->free) ||
        bounce_find_locked(bounces, turn->object, turn->index, turn->index + 1))
        return false;
    turn->bounces[turn->count++] = bounce_take_locked(bounces, turn->object, turn->index);
    return true;
}

/* Returns whether the turn can go on to the next leaf. */
static bool claim_in_leaf(struct turn *turn)
{
    struct disk *disk = turn->disk;
    AS_READER(&disk->readers);
    struct spot spot = tree_find(turn->object, turn->index);

    for (; spot.leaf && spot.is_private && turn->index < spot.end; turn->index++) {
        if (can_fold(disk, &spot, tree_read_entry(disk, &spot, turn->index)) &&
            (turn->count == ENTRIES_AT_ONCE || !try_to_claim(turn)))
            return false;
    }
    turn->index = spot.end;
    return !turn->count && turn->index < INDEX_END;
}

/* Only the base's blocks are copied, since the others may be overwritten meanwhile. */
static size_t add_transfers(struct transfer *transfers, enum transfer_kind kind, uint8_t *image,
                            struct map_entry entry)
{
    uint64_t place = (kind == TRANSFER_READ ? entry.base : entry.own) * DISK_CLUSTER_BYTES;
    size_t count = 0;

    for (uint16_t left = entry.base_mask; left;) {
        uint16_t run = mask_first_run(left);
        uint32_t from = mask_start(run);

        transfers[count++] =
            metadata_transfer(kind, image + from, place + from, mask_end(run) - from);
        left &= ~run;
    }
    return count;
}

/* An entry whose transfer fails is left out of the rest of the turn. */
static void transfer_bases(struct turn *turn, enum transfer_kind kind)
{
    struct transfer transfers[ENTRIES_AT_ONCE * CLUSTER_BLOCKS / 2];
    size_t ends[ENTRIES_AT_ONCE], count = 0;

    for (size_t i = 0; i < turn->count; i++) {
        count += add_transfers(transfers + count, kind, turn->bounces[i]->buffer, turn->entries[i]);
        ends[i] = count;
    }
    transfer_run_all(turn->disk, turn->ring, transfers, count);
    for (size_t i = 0, next = 0; i < turn->count; i++) {
        for (; next < ends[i]; next++) {
            if (transfers[next].task.status < 0)
                turn->entries[i] = (struct map_entry){0};
        }
    }
}

static void copy_blocks(struct turn *turn)
{
    struct disk *disk = turn->disk;
    AS_READER(&disk->readers);

    for (size_t i = 0; i < turn->count; i++) {
        uint64_t index = turn->bounces[i]->index;
        struct spot spot = tree_find(turn->object, index);
        struct map_entry entry = tree_read_entry(disk, &spot, index);

        if (can_fold(disk, &spot, entry))
            turn->entries[i] = entry;
    }
    transfer_bases(turn, TRANSFER_READ);
    transfer_bases(turn, TRANSFER_DURABLE_WRITE);
}

/* If the object has been shared or deleted meanwhile, there is nothing to gain. */
static int try_to_commit(struct turn *turn, size_t number, struct task *task,
                         uint64_t *awaited_round)
{
    struct disk *disk = turn->disk;
    struct map_entry old = turn->entries[number];
    uint64_t index = turn->bounces[number]->index;
    LOCKED(&disk->lock);
    struct spot spot = tree_find(turn->object, index);
    struct demand demand = entry_demand_locked(turn->object, &spot, false, awaited_round);

    if (!old.own || demand.adds_nodes || disk->is_closing)
        return 0;
    int r = admit_locked(disk, task, &demand);
    if (r == 0)
        change_entry_locked(disk, turn->object, index,
                            (struct map_entry){old.own, .own_mask = old.own_mask | old.base_mask});
    return r;
}

/* First writes take no claim, so those that began before ours have to end first. An entry that
 * fails stays as it is, until the next search. */
static void fold_claimed(struct turn *turn)
{
    uint64_t awaited_round = 0;
    struct task task;
    int r = 0;

    readers_await(&turn->disk->readers, turn->ring, READERS_POLL_NS);
    copy_blocks(turn);
    for (size_t i = 0; r == 0 && i < turn->count; i++) {
        do
            r = try_to_commit(turn, i, task_for_waiting(&task, turn->ring), &awaited_round);
        while (r == WAITING && (r = task_wait(&task)) == 0);
    }
}

static bool begin_turn(struct turn *turn)
{
    LOCKED(&turn->disk->lock);

    turn->object = list_first(&turn->disk->folder.objects, struct object, fold_link);
    if (!turn->object || turn->disk->failure)
        return false;
    turn->pacer = turn->disk->folder.pacer;
    turn->index = turn->object->fold_index;
    turn->object->fold_index = INDEX_END;
    return true;
}

/* The object's index is 0 if it has been asked for again meanwhile. */
static void end_turn(struct turn *turn)
{
    struct object *object = turn->object;
    LOCKED(&turn->disk->lock);

    for (size_t i = 0; i < turn->count; i++)
        bounce_give_back_locked(&turn->disk->bounces, turn->bounces[i]);
    object->fold_index = MIN(object->fold_index, turn->index);
    list_remove(&object->fold_link);
    if (object->fold_index < INDEX_END)
        list_append(&turn->disk->folder.objects, &object->fold_link);
    else
        object_release_locked(object);
}

/* It rests for at least as long as it has worked, so that it never keeps the device or a CPU busy.
 */
static int64_t take_turn(struct disk *disk, struct ring *ring)
{
    struct turn turn = {disk, .ring = ring};
    int64_t began_ns = monotonic_ns();

    if (!begin_turn(&turn))
        return RING_FOREVER;
    for (unsigned leaves = 1; claim_in_leaf(&turn) && leaves < LEAVES_PER_TURN;)
        leaves++;
    if (turn.count)
        fold_claimed(&turn);
    end_turn(&turn);
    const struct disk_pacer *pacer = &turn.pacer;
    int64_t rest_ns =
        pacer->rest_after && turn.count
            ? pacer->rest_after(pacer->context, turn.count * DISK_CLUSTER_BYTES, began_ns)
            : 0;
    int64_t now_ns = monotonic_ns();
    return now_ns + MAX(rest_ns, now_ns - began_ns) + LOCK_PAUSE_NS;
}

void fold_later_locked(struct disk *disk, struct object *object)
{
    struct folder *folder = &disk->folder;

    object->fold_index = 0;
    if (!list_is_empty(&object->fold_link))
        return;
    if (list_is_empty(&folder->objects))
        background_wake_locked(&folder->thread);
    object->users++;
    list_append(&folder->objects, &object->fold_link);
}

void disk_pace_folding(struct disk *disk, struct disk_pacer pacer)
{
    LOCKED(&disk->lock);

    disk->folder.pacer = pacer;
}

void folder_init(struct disk *disk)
{
    list_init(&disk->folder.objects);
    disk->folder.thread = (struct background){disk, "berth-folder", .work = take_turn};
}

void folder_done_locked(struct folder *folder)
{
    list_for_each (struct object, object, &folder->objects, fold_link) {
        list_remove(&object->fold_link);
        object_release_locked(object);
    }
}
