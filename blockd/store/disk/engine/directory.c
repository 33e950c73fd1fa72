#include "blockd/store/disk/engine/state.h"
#include "common/index.h"

int directory_init(struct directory *directory)
{
    int r = bitset_reserve(&directory->free_slots, OBJECTS_MAX);

    if (r == 0)
        bitset_add_range(&directory->free_slots, 0, OBJECTS_MAX);
    return r;
}

size_t directory_page_count(const struct directory *directory)
{
    size_t count = DIRECTORY_PAGES;

    while (count && !directory->pages[count - 1])
        count--;
    return count;
}

struct object *directory_find(const struct directory *directory, const char *name)
{
    return index_find(&directory->names, name);
}

struct object *directory_at(const struct directory *directory, uint32_t slot)
{
    const struct node *page = slot < OBJECTS_MAX ? directory->pages[slot / PAGE_OBJECTS] : NULL;

    return page ? page->objects[slot % PAGE_OBJECTS] : NULL;
}

struct node *directory_touch_locked(struct disk *disk, uint32_t slot)
{
    struct node **page = &disk->directory.pages[slot / PAGE_OBJECTS];

    *page = *page ?: node_new_locked(disk, DIRECTORY_LEVEL, slot - slot % PAGE_OBJECTS);
    if (*page)
        checkpoint_touch_locked(disk, *page);
    return *page;
}

static bool set_name_locked(struct disk *disk, struct object *object, const char *name)
{
    memcpy(object->name, name, DISK_NAME_SIZE);
    if (index_add(&disk->directory.names, object) == 0)
        return true;
    disk_fail_locked(disk, -ENOMEM, "cannot extend the directory");
    return false;
}

static void set_slot(struct directory *directory, uint32_t slot, struct object *object)
{
    directory->pages[slot / PAGE_OBJECTS]->objects[slot % PAGE_OBJECTS] = object;
    directory->count += object ? 1 : -1;
    bitset_put(&directory->free_slots, slot, !object);
}

struct object *directory_add_locked(struct disk *disk, uint32_t slot,
                                    const struct disk_object *description)
{
    if (directory_find(&disk->directory, description->name))
        return NULL;
    struct object *object = malloc(sizeof(*object));
    if (!object) {
        disk_fail_locked(disk, -ENOMEM, "cannot extend the directory");
        return NULL;
    }
    *object = (struct object){.thick = description->thick,
                              .slot = slot,
                              .family = description->family,
                              .size_bytes = description->size_bytes,
                              .users = 1};
    list_init(&object->fold_link);
    set_slot(&disk->directory, slot, object);
    return set_name_locked(disk, object, description->name) ? object : NULL;
}

static bool update_locked(struct disk *disk, struct object *object,
                          const struct disk_object *description)
{
    const struct object *namesake = directory_find(&disk->directory, description->name);

    if ((namesake && namesake != object) || object->thick != description->thick)
        return false;
    object->size_bytes = description->size_bytes;
    if (namesake)
        return true;
    index_remove(&disk->directory.names, object);
    return set_name_locked(disk, object, description->name);
}

/* A source is missing only in a replay, if its page of the directory is lost. */
static struct node *share_root_locked(struct disk *disk, const struct object *source)
{
    struct node *root = source ? source->root : node_new_locked(disk, TOP_LEVEL, 0);

    if (root && source)
        root->references++;
    else if (root)
        root->is_lost = root->has_damage = true;
    return root;
}

bool directory_put_locked(struct disk *disk, uint32_t slot, const struct disk_object *description,
                          uint32_t source_slot)
{
    const struct object *source = directory_at(&disk->directory, source_slot);
    struct object *object = directory_at(&disk->directory, slot);

    if (!directory_touch_locked(disk, slot))
        return false;
    if (object)
        return object == source && update_locked(disk, object, description);
    object = directory_add_locked(disk, slot, description);
    if (object && source_slot != SOURCE_NONE)
        object->root = share_root_locked(disk, source);
    return object;
}

static void remove_locked(struct disk *disk, struct object *object)
{
    index_remove(&disk->directory.names, object);
    set_slot(&disk->directory, object->slot, NULL);
    object_set_reserve_locked(disk, object, 0);
    /* First, so that a reader never takes the missing root for a hole. */
    object->is_gone = true;
    struct node *root = atomic_exchange(&object->root, NULL);
    if (root)
        retire_root_locked(disk, root, object->family);
    object_release_locked(object);
}

void directory_delete_locked(struct disk *disk, uint32_t slot)
{
    struct object *object = directory_at(&disk->directory, slot);

    if (!object)
        return;
    directory_touch_locked(disk, slot);
    remove_locked(disk, object);
}

void directory_clear_locked(struct disk *disk)
{
    for (size_t i = 0; i < DIRECTORY_PAGES; i++) {
        struct node *page = disk->directory.pages[i];

        if (!page)
            continue;
        for (size_t j = 0; j < PAGE_OBJECTS; j++) {
            if (page->objects[j])
                remove_locked(disk, page->objects[j]);
        }
        node_free_locked(disk, page);
    }
    bitset_done(&disk->directory.free_slots);
}

struct object *object_acquire(struct disk *disk, const char *name)
{
    LOCKED(&disk->lock);
    struct object *object = directory_find(&disk->directory, name);

    if (object)
        object->users++;
    return object;
}

void object_release_locked(struct object *object)
{
    if (--object->users == 0)
        free(object);
}

void object_release(struct disk *disk, struct object *object)
{
    LOCKED(&disk->lock);

    if (object)
        object_release_locked(object);
}

struct disk_object object_describe(const struct object *object)
{
    struct disk_object description = {.size_bytes = object->size_bytes,
                                      .thick = object->thick,
                                      .is_damaged = object->is_damaged,
                                      .family = object->family};

    memcpy(description.name, object->name, DISK_NAME_SIZE);
    return description;
}

struct stored_description description_encode(const struct disk_object *description)
{
    struct stored_description stored = {.family = htole32(description->family),
                                        .size_bytes = htole64(description->size_bytes),
                                        .flags = htole16(description->thick ? OBJECT_THICK : 0)};

    memcpy(stored.name, description->name, DISK_NAME_SIZE);
    return stored;
}

bool description_decode(const struct stored_description *stored, struct disk_object *description)
{
    size_t length = strnlen(stored->name, DISK_NAME_SIZE);

    *description = (struct disk_object){.family = le32toh(stored->family),
                                        .size_bytes = le64toh(stored->size_bytes),
                                        .thick = le16toh(stored->flags) & OBJECT_THICK};
    if (length == DISK_NAME_SIZE || le16toh(stored->flags) & ~OBJECT_THICK)
        return false;
    memcpy(description->name, stored->name, length);
    return length && strspn(description->name, ALPHANUMERIC "_.-") == length &&
           description->size_bytes % BLOCK_BYTES == 0 &&
           description->size_bytes <= DISK_OBJECT_MAX_BYTES;
}

int64_t thick_pages_for(uint64_t size_bytes)
{
    uint64_t count = howmany(size_bytes, DISK_CLUSTER_BYTES);
    int64_t pages = count * FRAME_PAGES;

    do {
        count = howmany(count, FANOUT);
        pages += count;
    } while (count > 1);
    return pages;
}

void object_set_reserve_locked(struct disk *disk, struct object *object, int64_t pages)
{
    disk->space.reserved_pages += pages - object->reserved_pages;
    object->reserved_pages = pages;
}

void object_reserve_all_locked(struct disk *disk, struct object *object)
{
    object_set_reserve_locked(disk, object, thick_pages_for(object->size_bytes));
    object->share_count++;
}

int64_t object_spend_reserve_locked(struct disk *disk, struct object *object, int64_t pages)
{
    pages = MIN(pages, object->reserved_pages);
    object_set_reserve_locked(disk, object, object->reserved_pages - pages);
    return pages;
}
