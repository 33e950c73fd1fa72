/* Turns nodes into the pages that store them. load.c does the reverse. */
#include "blockd/store/disk/engine/state.h"

/* admit_locked() has made sure that there is a page. */
static void place_locked(struct disk *disk, struct node *node)
{
    if (node->page)
        return;
    node->page = space_find_page(&disk->space);
    if (!node->page) {
        disk_fail_locked(disk, -ENOSPC, "cannot place a page");
        return;
    }
    space_mark_page(&disk->space, node->page, true);
    disk->space.unplaced_pages--;
    list_remove(&node->link);
    list_append(&disk->checkpoint.placed, &node->link);
}

struct stored_pointer pointer_encode_locked(struct disk *disk, struct node *node)
{
    if (!node || node->is_lost)
        return (struct stored_pointer){.page = htole64(node ? PAGE_LOST : 0)};
    place_locked(disk, node);
    return (struct stored_pointer){htole64(node->page), htole32(node->generation)};
}

static void encode_directory_locked(struct disk *disk, const struct node *node,
                                    struct stored_directory_page *page)
{
    for (size_t i = 0; i < PAGE_OBJECTS; i++) {
        const struct object *object = node->objects[i];

        if (!object)
            continue;
        struct node *root = object->root;
        struct disk_object description = object_describe(object);
        page->objects[i] = (struct stored_object){description_encode(&description),
                                                  htole16(root ? root->level : 0),
                                                  pointer_encode_locked(disk, root)};
    }
}

static void encode_map_locked(struct disk *disk, const struct node *node,
                              struct stored_map_page *page)
{
    page->first_index = htole64(node->first_index);
    page->level = htole64(node->level);
    for (size_t i = 0; i < FANOUT; i++) {
        if (node->level == 0)
            page->entries[i] = entry_encode(leaf_entry(node, i));
        else
            page->children[i] = pointer_encode_locked(disk, node->children[i]);
    }
}

void page_encode_locked(struct disk *disk, struct node *node, void *block)
{
    bool is_directory = node->level == DIRECTORY_LEVEL;

    memset(block, 0, BLOCK_BYTES);
    place_locked(disk, node);
    if (is_directory)
        encode_directory_locked(disk, node, block);
    else
        encode_map_locked(disk, node, block);
    header_seal(block, is_directory ? MAGIC_DIRECTORY : MAGIC_MAP, disk->uuid, BLOCK_BYTES,
                node->page, node->generation);
}
