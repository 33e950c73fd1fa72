#include "blockd/store/disk/engine/state.h"

enum {
    /* A page of the directory, the new roots of a tree that grows taller, and the path down. */
    PAGES_FOR_AN_ENTRY = 1 + 2 * TOP_LEVEL + 1,
};

int stall_locked(struct disk *disk, struct task *task)
{
    task->status = 0;
    task_park(&disk->stalled, task);
    return WAITING;
}

static int await_checkpoint_locked(struct disk *disk, struct task *task)
{
    if (disk->checkpoint.lacks_room)
        return -ENOSPC;
    if (!disk->checkpoint.is_running)
        checkpoint_request_locked(disk);
    return stall_locked(disk, task);
}

/* Waits for what was being freed when the change first found the pool full, and for no more. */
static int await_freeing_locked(struct disk *disk, struct task *task, uint64_t *awaited_round)
{
    /* Stored plus one, since 0 means that it has not waited yet. */
    *awaited_round = *awaited_round ?: reclaim_round_locked(&disk->reclaimer) + 1;
    if (reclaim_has_ended_locked(&disk->reclaimer, *awaited_round - 1))
        return -ENOSPC;
    reclaim_hurry_locked(disk);
    return stall_locked(disk, task);
}

/* New nodes alone may use half of the slack, so that a full pool can still discard shared data. */
static bool fits_locked(const struct disk *disk, const struct demand *demand)
{
    int64_t spare = disk_spare_clusters_locked(disk);

    if (demand->is_reserved)
        return true;
    if (demand->clusters)
        return spare >= demand->clusters;
    return !demand->adds_nodes || spare > -space_slack_clusters(&disk->space) / 2;
}

static bool has_pages_locked(const struct space *space, const struct demand *demand)
{
    int64_t set_aside =
        space_reserved_clusters(space) + (demand->is_reserved ? 0 : demand->clusters);

    if (demand->frees)
        return space_placeable_pages(space, 0) >= demand->pages;
    return space->free_clusters >= set_aside &&
           space_placeable_pages(space, set_aside) >= demand->pages;
}

int admit_locked(struct disk *disk, struct task *task, const struct demand *demand)
{
    struct journal *journal = &disk->journal;

    if (disk->failure)
        return disk->failure;
    if (!fits_locked(disk, demand))
        return await_freeing_locked(disk, task, demand->awaited_round);
    if (!has_pages_locked(&disk->space, demand))
        return disk->space.superseded_pages
                   ? await_checkpoint_locked(disk, task)
                   : await_freeing_locked(disk, task, demand->awaited_round);
    if (demand->pace && pace_outruns_checkpoint_locked(disk, demand->pace))
        return await_checkpoint_locked(disk, task);
    if (demand->pace && demand->clusters && pace_outruns_freeing_locked(disk, demand->pace)) {
        reclaim_hurry_locked(disk);
        return stall_locked(disk, task);
    }
    switch (journal_room_locked(journal, demand->record_bytes, demand->frees)) {
    case JOURNAL_NEEDS_CHECKPOINT:
        return await_checkpoint_locked(disk, task);
    case JOURNAL_NEEDS_COMMIT:
        batcher_wait_locked(&journal->commits, task, journal_ticket_locked(journal));
        return WAITING;
    default:
        return 0;
    }
}

struct demand entry_demand_locked(const struct object *object, const struct spot *spot,
                                  bool takes_cluster, uint64_t *awaited_round)
{
    return (struct demand){
        .record_bytes = record_bytes(RECORD_ENTRY),
        .pace = &object->pace,
        .pages = PAGES_FOR_AN_ENTRY,
        .clusters = takes_cluster,
        .adds_nodes = !spot->leaf || !spot->is_private,
        .is_reserved = object->reserved_pages >= (takes_cluster ? FRAME_PAGES : 1),
        .awaited_round = awaited_round,
    };
}

static uint64_t record_locked(struct disk *disk, enum record_type type, const struct object *object,
                              uint64_t index, struct map_entry entry)
{
    const struct record record = {htole32(type), htole32(object->slot), .index = htole64(index),
                                  .entry = entry_encode(entry)};

    journal_append_locked(&disk->journal, &record, record_bytes(type));
    return journal_ticket_locked(&disk->journal);
}

/* How many clusters of `other` the entry does not have. */
static int count_lacking(struct map_entry entry, struct map_entry other)
{
    return (other.own && !entry_refers_to(entry, other.own)) +
           (other.base && !entry_refers_to(entry, other.base));
}

uint64_t change_entry_locked(struct disk *disk, struct object *object, uint64_t index,
                             struct map_entry entry)
{
    uint64_t ticket = record_locked(disk, RECORD_ENTRY, object, index, entry);
    uint64_t pages = disk->checkpoint.changed_count;
    struct map_entry old = tree_set_locked(disk, object, index, entry, ticket);

    pace_count_locked(disk, &object->pace, disk->checkpoint.changed_count - pages,
                      count_lacking(old, entry), count_lacking(entry, old));
    return ticket;
}

/* The cluster is taken first, because the change may have to place a page. */
void change_to_new_cluster_locked(struct disk *disk, struct object *object, uint64_t index,
                                  struct map_entry *entry)
{
    entry->own = space_take_cluster(&disk->space);
    entry->own_mask = 0;
    object_spend_reserve_locked(disk, object, FRAME_PAGES);
    change_entry_locked(disk, object, index, *entry);
    space_drop(&disk->space, entry->own);
}

uint64_t change_drop_leaf_locked(struct disk *disk, struct object *object, uint64_t index)
{
    uint64_t ticket = record_locked(disk, RECORD_DROP_LEAF, object, index, (struct map_entry){0});

    pace_count_locked(disk, &object->pace, 0, 0, tree_find(object, index).leaf->used_entries);
    tree_drop_leaf_locked(disk, object, index);
    return ticket;
}

/* An object is missing only if its page of the directory is lost. */
static bool apply_to_map_locked(struct disk *disk, const struct record *record)
{
    struct object *object = directory_at(&disk->directory, le32toh(record->slot));
    uint64_t index = le64toh(record->index);
    struct map_entry entry;

    if (!entry_decode(disk, &record->entry, &entry) || index >= INDEX_END)
        return false;
    if (object && le32toh(record->type) == RECORD_ENTRY)
        tree_set_locked(disk, object, index, entry, 0);
    else if (object)
        tree_drop_leaf_locked(disk, object, index);
    return true;
}

static bool apply_locked(struct disk *disk, const struct record *record)
{
    uint32_t slot = le32toh(record->slot);
    struct disk_object description;

    if (slot >= OBJECTS_MAX)
        return false;
    switch (le32toh(record->type)) {
    case RECORD_PUT:
        return description_decode(&record->description, &description) &&
               directory_put_locked(disk, slot, &description, le32toh(record->source));
    case RECORD_DELETE:
        directory_delete_locked(disk, slot);
        return true;
    default:
        return apply_to_map_locked(disk, record);
    }
}

bool records_apply_locked(struct disk *disk, const uint8_t *records, size_t bytes)
{
    for (size_t length; bytes; records += length, bytes -= length) {
        struct record record = {0};

        memcpy(&record, records, MIN(bytes, sizeof(record.type)));
        length = record_bytes(le32toh(record.type));
        if (!length || length > bytes)
            return false;
        memcpy(&record, records, length);
        if (!apply_locked(disk, &record))
            return false;
        if (!disk->is_open)
            reclaim_now_locked(disk);
    }
    return true;
}
