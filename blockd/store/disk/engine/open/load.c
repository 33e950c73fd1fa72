/* Reads the directory and the maps of the last checkpoint, breadth first, and counts what refers to
 * each node and cluster. A node is made when the first pointer to its page is seen. */
#include <inttypes.h>
#include <search.h>

#include "blockd/store/disk/engine/open/opening.h"

struct loader {
    struct opening *opening;
    struct disk *disk;
    void *by_page;
    struct list unread;
};

static int compare_pages(const void *a, const void *b)
{
    uint64_t first = ((const struct node *)a)->page, second = ((const struct node *)b)->page;

    return (first > second) - (first < second);
}

static void keep_node(UNUSED void *node)
{
}

/* The newest generation that has those low bits. */
static uint64_t widen_generation(const struct disk *disk, uint32_t low_half)
{
    uint64_t newest = disk->checkpoint.generation - 1;

    return newest - (uint32_t)(newest - low_half);
}

static bool is_page(const struct disk *disk, uint64_t page)
{
    return space_has_cluster(&disk->space, page / CLUSTER_BLOCKS) &&
           page % CLUSTER_BLOCKS < FRAME_PAGES;
}

static void note_loss(struct loader *loader, uint64_t page, const char *cause)
{
    opening_report(loader->opening, "the page at block %" PRIu64 " is lost: %s", page, cause);
    loader->opening->has_new_losses = true;
}

/* Returns the node with one more reference. */
static struct node *follow(struct loader *loader, const struct stored_pointer *pointer,
                           unsigned level, uint64_t first_index)
{
    uint64_t page = le64toh(pointer->page);
    uint64_t generation = widen_generation(loader->disk, le32toh(pointer->generation));
    struct node *node = page ? node_new_locked(loader->disk, level, first_index) : NULL;

    if (!node)
        return NULL;
    node->page = page;
    bool is_valid = is_page(loader->disk, page) && generation < loader->disk->checkpoint.generation;
    struct node **found = is_valid ? tsearch(node, &loader->by_page, compare_pages) : NULL;
    if (found && *found == node) {
        node->generation = generation;
        list_append(&loader->unread, &node->link);
        return node;
    }
    node->page = 0;
    if (found && level != DIRECTORY_LEVEL && (*found)->level == level &&
        (*found)->first_index == first_index && (*found)->generation == generation) {
        node_free_locked(loader->disk, node);
        (*found)->references++;
        return *found;
    }
    if (is_valid && !found)
        disk_fail_locked(loader->disk, -ENOMEM, "cannot load a map");
    else if (page != PAGE_LOST)
        note_loss(loader, page, "the pointer to it is wrong");
    node->is_lost = true;
    return node;
}

static bool is_valid_directory(const struct stored_directory_page *page)
{
    struct disk_object description;

    for (size_t i = 0; i < PAGE_OBJECTS; i++) {
        const struct stored_object *stored = &page->objects[i];

        if (*stored->description.name && (!description_decode(&stored->description, &description) ||
                                          le16toh(stored->root_level) > TOP_LEVEL))
            return false;
    }
    return true;
}

static bool is_valid_map(const struct disk *disk, const struct node *node,
                         const struct stored_map_page *page)
{
    struct map_entry entry;

    for (size_t i = 0; node->level == 0 && i < FANOUT; i++) {
        if (!entry_decode(disk, &page->entries[i], &entry))
            return false;
        __builtin_prefetch(space_use(&disk->space, entry.own));
    }
    return le64toh(page->level) == node->level && le64toh(page->first_index) == node->first_index;
}

static bool is_page_of(const struct disk *disk, const struct node *node, const void *block)
{
    const struct stored_header *header = block;
    bool is_directory = node->level == DIRECTORY_LEVEL;

    return header_is_sound(header, is_directory ? MAGIC_DIRECTORY : MAGIC_MAP, disk->uuid,
                           BLOCK_BYTES) &&
           le32toh(header->length) == BLOCK_BYTES && le64toh(header->place) == node->page &&
           le64toh(header->generation) == node->generation &&
           (is_directory ? is_valid_directory(block) : is_valid_map(disk, node, block));
}

static int take_directory(struct loader *loader, const struct node *node,
                          const struct stored_directory_page *page)
{
    for (size_t i = 0; i < PAGE_OBJECTS; i++) {
        const struct stored_object *stored = &page->objects[i];
        struct disk_object description;

        if (!description_decode(&stored->description, &description))
            continue;
        struct object *object =
            directory_add_locked(loader->disk, node->first_index + i, &description);
        if (!object)
            return error_set(loader->opening->error, -EUCLEAN, "its directory has %s twice",
                             description.name);
        object->root = follow(loader, &stored->root, le16toh(stored->root_level), 0);
    }
    return 0;
}

static void take_map(struct loader *loader, struct node *node, const struct stored_map_page *page)
{
    for (unsigned i = 0; i < FANOUT; i++) {
        struct map_entry entry;

        if (node->level > 0)
            node->children[i] = follow(loader, &page->children[i], node->level - 1,
                                       node->first_index + i * level_span(node->level - 1));
        else if (entry_decode(loader->disk, &page->entries[i], &entry))
            leaf_fill_locked(loader->disk, node, i, entry);
    }
}

static struct transfer read_of(struct opening *opening, const struct node *node, size_t pair,
                               unsigned copy)
{
    return metadata_transfer(TRANSFER_READ, opening_block(opening, pair, copy),
                             page_offset(node->page, copy), BLOCK_BYTES);
}

static int lose(struct loader *loader, struct node *node, int read_failure)
{
    if (read_failure && !opening_gives_up_unreadable(loader->opening))
        return error_set(loader->opening->error, read_failure,
                         "cannot read the page at block %" PRIu64
                         ": %s; if the disk does not recover, "
                         "`berthctl pool check --repair` gives up the volumes that need that page",
                         node->page, strerror(-read_failure));
    note_loss(loader, node->page,
              read_failure ? "it cannot be read" : "both of its copies are damaged");
    node->is_lost = true;
    return 0;
}

static bool has_good_copy(struct loader *loader, const struct node *node, size_t pair,
                          unsigned copy)
{
    return loader->opening->reads[pair][copy].task.status == 0 &&
           is_page_of(loader->disk, node, opening_block(loader->opening, pair, copy));
}

static int take_page(struct loader *loader, struct node *node, size_t pair, bool has_both)
{
    struct opening *opening = loader->opening;
    struct transfer *reads = opening->reads[pair];
    bool has_first = has_good_copy(loader, node, pair, 0);

    if (!has_first && !has_both) {
        reads[1] = read_of(opening, node, pair, 1);
        transfer_run_all(loader->disk, &opening->ring, &reads[1], 1);
    }
    bool has_second = (has_first && !has_both) || has_good_copy(loader, node, pair, 1);
    if (!has_first && !has_second)
        return lose(loader, node, reads[0].task.status ?: reads[1].task.status);

    const void *block = opening_block(opening, pair, !has_first);
    if (has_first != has_second) {
        opening_report(opening, "one of the two copies of the page at block %" PRIu64 " is damaged",
                       node->page);
        /* If this fails, the page still has its good copy. */
        opening_mend(opening, block, page_offset(node->page, has_first), BLOCK_BYTES);
    }
    space_mark_page(&loader->disk->space, node->page, true);
    if (node->level == DIRECTORY_LEVEL)
        return take_directory(loader, node, block);
    take_map(loader, node, block);
    return 0;
}

static int load_some(struct loader *loader)
{
    struct opening *opening = loader->opening;
    unsigned copies = opening->options->mode == DISK_SERVE ? 1 : COPIES;
    struct node *nodes[PAIRS_AT_ONCE];
    size_t count = 0;
    int r = 0;

    for (; count < PAIRS_AT_ONCE && (nodes[count] = list_first(&loader->unread, struct node, link));
         count++) {
        list_remove(&nodes[count]->link);
        for (unsigned copy = 0; copy < copies; copy++) {
            opening->reads[count][copy] = read_of(opening, nodes[count], count, copy);
            transfer_begin(loader->disk, &opening->ring, &opening->reads[count][copy]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (unsigned copy = 0; copy < copies; copy++)
            task_wait(&opening->reads[i][copy].task);
        r = r ?: take_page(loader, nodes[i], i, copies == COPIES);
    }
    return r;
}

/* A node keeps its page until here, since that is its key. */
static void forget_page_if_unloaded(const void *entry, VISIT stage, UNUSED void *context)
{
    struct node *node = *(struct node *const *)entry;

    if ((stage == postorder || stage == leaf) && node->is_lost)
        node->page = node->generation = 0;
}

/* After a new loss, the nodes above it are stored again, with a pointer that says so. */
static void find_damage(struct loader *loader, struct node *node)
{
    if (node->is_surveyed)
        return;
    node->is_surveyed = true;
    node->has_damage = node->is_lost;
    for (unsigned i = 0; node->level > 0 && i < FANOUT; i++) {
        struct node *child = node->children[i];

        if (child) {
            find_damage(loader, child);
            node->has_damage |= child->has_damage;
        }
    }
    if (node->has_damage && !node->is_lost && loader->opening->has_new_losses)
        checkpoint_touch_locked(loader->disk, node);
}

static void find_damage_in_directory(struct loader *loader, struct node *page)
{
    bool has_damage = page->is_lost;

    page->is_lost = false;
    for (size_t i = 0; i < PAGE_OBJECTS; i++) {
        struct node *root = page->objects[i] ? page->objects[i]->root : NULL;

        if (root) {
            find_damage(loader, root);
            has_damage |= root->has_damage;
        }
    }
    if (has_damage && (loader->opening->has_new_losses || !page->page))
        checkpoint_touch_locked(loader->disk, page);
}

int load_checkpoint(struct opening *opening)
{
    const struct stored_superblock *superblock = opening->superblock;
    size_t count =
        (le32toh(superblock->header.length) - sizeof(*superblock)) / sizeof(struct stored_pointer);
    struct loader loader = {opening, .disk = opening->disk};
    struct node **pages = opening->disk->directory.pages;
    int r = 0;

    list_init(&loader.unread);
    for (size_t i = 0; i < count; i++)
        pages[i] = follow(&loader, &superblock->directory[i], DIRECTORY_LEVEL, i * PAGE_OBJECTS);
    while (r == 0 && !list_is_empty(&loader.unread))
        r = load_some(&loader);
    list_for_each (struct node, node, &loader.unread, link)
        list_remove(&node->link);
    twalk_r(loader.by_page, forget_page_if_unloaded, NULL);
    tdestroy(loader.by_page, keep_node);
    for (size_t i = 0; r == 0 && i < count; i++) {
        if (pages[i])
            find_damage_in_directory(&loader, pages[i]);
    }
    return r;
}
