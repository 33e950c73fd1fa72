/* Creating, sharing, renaming and deleting objects. Each change is drafted as records, which then
 * go into the journal and through the same code as in a replay. */
#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"

enum {
    SETTLE_POLL_NS = 100 * 1000
};

struct draft {
    uint8_t records[DISK_GROUP_MAX * (sizeof(struct record) + offsetof(struct record, index))];
    struct demand demand;
};

struct edit {
    /* Both run under both locks. The first changes nothing, and may run more than once. */
    int (*draft)(struct disk *disk, struct edit *edit, struct draft *draft);
    void (*applied)(struct disk *disk, struct edit *edit);                  /* may be NULL */
    int (*settle)(struct disk *disk, struct edit *edit, struct ring *ring); /* may be NULL */

    const char *name, *new_name;
    uint64_t size_bytes;
    bool thick;
    int64_t reserved_pages;
    const struct disk_share *shares;
    size_t share_count;
    struct object *sources[DISK_GROUP_MAX];
};

static void add_record(struct draft *draft, const struct record *record)
{
    size_t bytes = record_bytes(le32toh(record->type));

    memcpy(draft->records + draft->demand.record_bytes, record, bytes);
    draft->demand.record_bytes += bytes;
    draft->demand.pages++;
}

static void add_delete(struct draft *draft, const struct object *object)
{
    if (object)
        add_record(draft, &(struct record){htole32(RECORD_DELETE), .slot = htole32(object->slot)});
}

/* Without a source, the object starts a family, which is named after its slot. */
static int add_put(struct draft *draft, uint32_t slot, const struct object *source,
                   const char *name, uint64_t size_bytes, bool thick)
{
    struct disk_object description = {
        .size_bytes = size_bytes, .thick = thick, .family = source ? source->family : slot};

    if (size_bytes > DISK_OBJECT_MAX_BYTES)
        return -EFBIG;
    memcpy(description.name, name, strnlen(name, DISK_NAME_SIZE));
    const struct record record = {htole32(RECORD_PUT), htole32(slot),
                                  .source = htole32(source ? source->slot : SOURCE_NONE),
                                  .description = description_encode(&description)};
    if (!description_decode(&record.description, &description))
        return -EINVAL;
    add_record(draft, &record);
    return 0;
}

/* Finds the lowest free slots, and leaves them free. */
static int find_slots(struct disk *disk, struct draft *draft, uint32_t *slots, size_t count)
{
    struct directory *directory = &disk->directory;
    uint64_t slot;

    if (directory->count + count > OBJECTS_MAX)
        return -ENOSPC;
    for (size_t i = 0; i < count && bitset_find_lowest(&directory->free_slots, &slot); i++) {
        slots[i] = slot;
        bitset_put(&directory->free_slots, slot, false);
        draft->demand.adds_nodes |= !directory->pages[slot / PAGE_OBJECTS];
    }
    for (size_t i = 0; i < count; i++)
        bitset_put(&directory->free_slots, slots[i], true);
    return 0;
}

static int try_edit(struct disk *disk, struct edit *edit, struct task *task,
                    uint64_t *awaited_round)
{
    struct draft draft = {.demand.awaited_round = awaited_round};
    LOCKED(&disk->lock);
    int r = disk->failure ?: edit->draft(disk, edit, &draft);

    if (r < 0 || !draft.demand.record_bytes)
        return r;
    r = admit_locked(disk, task, &draft.demand);
    if (r != 0)
        return r;
    journal_append_locked(&disk->journal, draft.records, draft.demand.record_bytes);
    if (!records_apply_locked(disk, draft.records, draft.demand.record_bytes)) {
        assert(disk->failure);
        return disk->failure;
    }
    if (edit->applied)
        edit->applied(disk, edit);
    return 0;
}

/* An edit that has nothing to do still waits for the journal, since it may repeat an earlier one.
 */
static int run_edit(struct disk *disk, struct edit *edit)
{
    uint64_t awaited_round = 0;
    struct ring ring;
    struct task task;
    int r = disk->is_writable ? disk_measure_device(disk) ?: blocking_ring_init(&ring) : -EROFS;

    if (r < 0)
        return r;
    do {
        pthread_mutex_lock(&disk->names_lock);
        r = try_edit(disk, edit, task_for_waiting(&task, &ring), &awaited_round);
        pthread_mutex_unlock(&disk->names_lock);
    } while (r == WAITING && (r = task_wait(&task)) == 0);
    if (r == 0 && edit->settle)
        r = edit->settle(disk, edit, &ring);
    r = r ?: journal_commit(disk, &ring);
    ring_destroy(&ring);
    return r;
}

static int draft_create(struct disk *disk, struct edit *edit, struct draft *draft)
{
    const struct object *object = directory_find(&disk->directory, edit->name);
    bool thick = object ? object->thick : edit->thick;
    uint32_t slot = object ? object->slot : 0;

    if (object && object->is_damaged)
        return STORE_DAMAGED;
    if (object && object->size_bytes >= edit->size_bytes)
        return 0;
    int r = object ? 0 : find_slots(disk, draft, &slot, 1);
    r = r ?: add_put(draft, slot, object, edit->name, edit->size_bytes, thick);
    if (r == 0 && thick) {
        edit->reserved_pages =
            thick_pages_for(edit->size_bytes) - (object ? thick_pages_for(object->size_bytes) : 0);
        draft->demand.clusters = howmany(edit->reserved_pages, FRAME_PAGES);
    }
    return r;
}

static void reserve_for_created(struct disk *disk, struct edit *edit)
{
    struct object *object = directory_find(&disk->directory, edit->name);

    object_set_reserve_locked(disk, object, object->reserved_pages + edit->reserved_pages);
}

int disk_create(struct disk *disk, const char *name, uint64_t size_bytes, bool thick)
{
    return run_edit(disk, &(struct edit){draft_create, reserve_for_created, .name = name,
                                         .size_bytes = size_bytes, .thick = thick});
}

static bool is_target_used_twice(const struct edit *edit, size_t number)
{
    const char *target = edit->shares[number].target;

    for (size_t i = 0; i < edit->share_count; i++) {
        if (strcmp(target, edit->shares[i].source) == 0 ||
            (i != number && strcmp(target, edit->shares[i].target) == 0))
            return true;
    }
    return false;
}

static int draft_shares(struct disk *disk, struct edit *edit, struct draft *draft)
{
    uint32_t slots[DISK_GROUP_MAX] = {0};
    int64_t pages = 0;
    int r = find_slots(disk, draft, slots, edit->share_count);

    for (size_t i = 0; r == 0 && i < edit->share_count; i++) {
        const struct disk_share *share = &edit->shares[i];
        struct object *source = edit->sources[i] = directory_find(&disk->directory, share->source);

        if (!source || source->is_damaged)
            return source ? STORE_DAMAGED : -ENOENT;
        if (is_target_used_twice(edit, i))
            return -EINVAL;
        uint64_t size_bytes = MAX(share->size_bytes, source->size_bytes);
        add_delete(draft, directory_find(&disk->directory, share->target));
        r = add_put(draft, slots[i], source, share->target, size_bytes, share->thick);
        if (source->thick)
            pages += MAX(thick_pages_for(source->size_bytes) - source->reserved_pages, 0);
        if (share->thick)
            pages += thick_pages_for(size_bytes);
    }
    draft->demand.clusters = howmany(pages, FRAME_PAGES);
    return r;
}

static void note_shared(struct disk *disk, struct edit *edit)
{
    for (size_t i = 0; i < edit->share_count; i++) {
        struct object *source = edit->sources[i];
        struct object *target = directory_find(&disk->directory, edit->shares[i].target);

        source->users++;
        source->unsettled_shares++;
        if (source->thick)
            object_reserve_all_locked(disk, source);
        if (target->thick)
            object_reserve_all_locked(disk, target);
    }
}

/* Overwrites that began before the share go to clusters that the targets now have too. So the
 * targets are fixed only once those have ended, and have left the device's cache. */
static int settle_shares(struct disk *disk, struct edit *edit, struct ring *ring)
{
    readers_await(&disk->readers, ring, SETTLE_POLL_NS);
    pthread_mutex_lock(&disk->lock);
    for (size_t i = 0; i < edit->share_count; i++) {
        edit->sources[i]->unsettled_shares--;
        object_release_locked(edit->sources[i]);
    }
    task_wake_all(&disk->stalled);
    pthread_mutex_unlock(&disk->lock);
    return flush_run(disk, ring);
}

int disk_share(struct disk *disk, const struct disk_share *shares, size_t count)
{
    if (count > DISK_GROUP_MAX)
        return -E2BIG;
    return run_edit(disk, &(struct edit){draft_shares, note_shared, settle_shares, .shares = shares,
                                         .share_count = count});
}

static int draft_rename(struct disk *disk, struct edit *edit, struct draft *draft)
{
    const struct object *object = directory_find(&disk->directory, edit->name);
    const struct object *replaced = directory_find(&disk->directory, edit->new_name);

    if (!object)
        return -ENOENT;
    draft->demand.frees = true;
    add_delete(draft, replaced == object ? NULL : replaced);
    return add_put(draft, object->slot, object, edit->new_name,
                   MIN(object->size_bytes, edit->size_bytes), object->thick);
}

int disk_rename(struct disk *disk, const char *from, const char *to)
{
    return run_edit(
        disk, &(struct edit){draft_rename, .name = from, .new_name = to, .size_bytes = UINT64_MAX});
}

static void trim_reserve(struct disk *disk, struct edit *edit)
{
    struct object *object = directory_find(&disk->directory, edit->name);

    object_set_reserve_locked(disk, object,
                              MIN(object->reserved_pages, thick_pages_for(object->size_bytes)));
}

static int zero_from(struct disk *disk, const struct disk_object *object, uint64_t offset)
{
    struct store *store = NULL;
    struct ring ring;
    int r = blocking_ring_init(&ring);

    if (r < 0)
        return r;
    r = disk_open_store(disk, object->name, &store);
    for (; r == 0 && offset < object->size_bytes; offset += GIB)
        r = store_run(store, &ring,
                      &(struct store_io){STORE_ZERO, MIN(object->size_bytes - offset, GIB),
                                         .offset = offset});
    if (store)
        store->close(store);
    ring_destroy(&ring);
    return r;
}

/* The end is zeroed first, so that a later growth cannot bring its data back. */
int disk_truncate(struct disk *disk, const char *name, uint64_t size_bytes)
{
    struct disk_object object;

    return disk_find(disk, name, &object) ?: zero_from(disk, &object, size_bytes)
           ?: run_edit(disk, &(struct edit){draft_rename, trim_reserve, .name = name, .new_name = name, .size_bytes = size_bytes});
}

static int draft_delete(struct disk *disk, struct edit *edit, struct draft *draft)
{
    draft->demand.frees = true;
    add_delete(draft, directory_find(&disk->directory, edit->name));
    return 0;
}

int disk_delete(struct disk *disk, const char *name)
{
    return run_edit(disk, &(struct edit){draft_delete, .name = name});
}
