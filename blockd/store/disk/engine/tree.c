#include "blockd/store/disk/engine/state.h"

_Atomic uint64_t nodes_in_memory;

static unsigned position_in(const struct node *node, uint64_t index)
{
    return (index >> (FANOUT_BITS * node->level)) % FANOUT;
}

struct spot tree_find(const struct object *object, uint64_t index)
{
    struct node *node = object->root;
    struct spot spot = {.end = UINT64_MAX, .is_lost = object->is_gone, .is_private = true};

    if (spot.is_lost || !node || index >= level_span(node->level))
        return spot;
    for (unsigned level = node->level;; level--) {
        spot.end = (index | (level_span(level) - 1)) + 1;
        spot.is_lost = node && node->is_lost;
        if (!node || spot.is_lost)
            return spot;
        spot.is_private &= node->references == 1;
        if (level == 0)
            break;
        node = node->children[position_in(node, index)];
    }
    spot.leaf = node;
    return spot;
}

RARELY_CALLED static struct map_entry read_under_lock(struct disk *disk, const struct node *leaf,
                                                      uint64_t index)
{
    LOCKED(&disk->lock);

    return leaf_entry(leaf, index);
}

struct map_entry tree_read_entry(struct disk *disk, const struct spot *spot, uint64_t index)
{
    if (!spot->leaf)
        return (struct map_entry){0};
    unsigned version = spot->leaf->version;
    struct map_entry entry = leaf_entry(spot->leaf, index);
    if (version % 2 || spot->leaf->version != version)
        return read_under_lock(disk, spot->leaf, index);
    return entry;
}

void leaf_prefetch(const struct disk *disk, const struct node *leaf)
{
    for (unsigned i = 0; i < FANOUT; i++)
        __builtin_prefetch(space_use(&disk->space, leaf->entries[i].own));
}

struct node *node_new_locked(struct disk *disk, unsigned level, uint64_t first_index)
{
    struct node *node = calloc(1, sizeof(*node));

    if (!node) {
        disk_fail_locked(disk, -ENOMEM, "cannot extend a map");
        return NULL;
    }
    node->level = level;
    node->first_index = first_index;
    atomic_init(&node->references, 1);
    list_init(&node->link);
    nodes_in_memory++;
    disk->node_count++;
    return node;
}

void node_free_locked(struct disk *disk, struct node *node)
{
    checkpoint_forget_locked(disk, node);
    nodes_in_memory--;
    disk->node_count--;
    free(node);
}

static bool is_used(struct map_entry entry)
{
    return entry.own || entry.base;
}

static void store_entry(struct node *leaf, unsigned position, struct map_entry entry)
{
    RELEASE_STORE(&leaf->entries[position].own, entry.own);
    RELEASE_STORE(&leaf->entries[position].base, entry.base);
    RELEASE_STORE(&leaf->entries[position].masks, entry.own_mask | (uint32_t)entry.base_mask << 16);
}

void leaf_fill_locked(struct disk *disk, struct node *leaf, unsigned position,
                      struct map_entry entry)
{
    if (!is_used(entry))
        return;
    store_entry(leaf, position, entry);
    space_hold(&disk->space, entry.own);
    space_hold(&disk->space, entry.base);
    leaf->used_entries++;
}

static void copy_contents_locked(struct disk *disk, struct node *to, const struct node *from)
{
    to->has_damage = from->has_damage;
    to->ticket = from->ticket;
    if (from->level == 0)
        leaf_prefetch(disk, from);
    for (unsigned i = 0; i < FANOUT; i++) {
        if (from->level == 0) {
            leaf_fill_locked(disk, to, i, leaf_entry(from, i));
        } else if (from->children[i]) {
            from->children[i]->references++;
            RELEASE_STORE(&to->children[i], from->children[i]);
        }
    }
}

static struct node *add_node_locked(struct disk *disk, struct object *object, unsigned level,
                                    uint64_t index)
{
    struct node *node = node_new_locked(disk, level, index - index % level_span(level));

    if (node) {
        checkpoint_touch_locked(disk, node);
        object_spend_reserve_locked(disk, object, 1);
    }
    return node;
}

/* Gives the object a node of its own at that place, and prepares it for a change. */
static struct node *make_private_locked(struct disk *disk, struct object *object,
                                        _Atomic(struct node *) *place, unsigned level,
                                        uint64_t index)
{
    struct node *old = *place;

    if (old && old->is_lost)
        return NULL;
    if (old && old->references == 1) {
        checkpoint_touch_locked(disk, old);
        return old;
    }
    struct node *node = add_node_locked(disk, object, level, index);
    if (!node)
        return NULL;
    if (old) {
        copy_contents_locked(disk, node, old);
        retire_node_locked(disk, old);
    }
    *place = node;
    return node;
}

static bool raise_root_locked(struct disk *disk, struct object *object, uint64_t index)
{
    for (struct node *old; (old = object->root) && index >= level_span(old->level);) {
        struct node *root = add_node_locked(disk, object, old->level + 1, 0);

        if (!root)
            return false;
        root->has_damage = old->has_damage;
        root->children[0] = old;
        object->root = root;
    }
    return true;
}

/* Returns the place that points to the leaf, after making all nodes above the leaf private. It
 * works from the top down, as checkpoint_touch_locked() requires. */
static _Atomic(struct node *) *reach_leaf_locked(struct disk *disk, struct object *object,
                                                 uint64_t index)
{
    _Atomic(struct node *) *place = &object->root;
    unsigned level = 0;

    directory_touch_locked(disk, object->slot);
    if (!raise_root_locked(disk, object, index))
        return NULL;
    while (*place ? level < (*place)->level : index >= level_span(level))
        level++;
    for (; level > 0; level--) {
        struct node *node = make_private_locked(disk, object, place, level, index);

        if (!node)
            return NULL;
        place = &node->children[position_in(node, index)];
    }
    return place;
}

static void move_references_locked(struct disk *disk, struct map_entry old, struct map_entry new)
{
    if (!entry_refers_to(old, new.own))
        space_hold(&disk->space, new.own);
    if (!entry_refers_to(old, new.base))
        space_hold(&disk->space, new.base);
    if (!entry_refers_to(new, old.own))
        retire_cluster_locked(disk, old.own);
    if (!entry_refers_to(new, old.base))
        retire_cluster_locked(disk, old.base);
}

struct map_entry tree_set_locked(struct disk *disk, struct object *object, uint64_t index,
                                 struct map_entry entry, uint64_t ticket)
{
    _Atomic(struct node *) *place = reach_leaf_locked(disk, object, index);
    struct node *leaf = place ? make_private_locked(disk, object, place, 0, index) : NULL;

    if (!leaf)
        return entry;
    struct map_entry old = leaf_entry(leaf, index);
    move_references_locked(disk, old, entry);
    leaf->used_entries += is_used(entry) - is_used(old);
    RELEASE_STORE(&leaf->ticket, ticket);
    RELEASE_STORE(&leaf->version, leaf->version + 1);
    store_entry(leaf, index % FANOUT, entry);
    RELEASE_STORE(&leaf->version, leaf->version + 1);
    return old;
}

void tree_drop_leaf_locked(struct disk *disk, struct object *object, uint64_t index)
{
    _Atomic(struct node *) *place =
        tree_find(object, index).leaf ? reach_leaf_locked(disk, object, index) : NULL;

    if (place)
        retire_node_locked(disk, atomic_exchange(place, NULL));
}

static bool is_valid_cluster(const struct disk *disk, uint32_t cluster, uint16_t mask)
{
    return cluster ? space_has_cluster(&disk->space, cluster) : !mask;
}

bool entry_decode(const struct disk *disk, const struct stored_entry *stored,
                  struct map_entry *entry)
{
    *entry = (struct map_entry){le32toh(stored->own), le32toh(stored->base),
                                le16toh(stored->own_mask), le16toh(stored->base_mask)};
    return is_valid_cluster(disk, entry->own, entry->own_mask) &&
           is_valid_cluster(disk, entry->base, entry->base_mask) &&
           !entry->base == !entry->base_mask && !(entry->own_mask & entry->base_mask) &&
           (!entry->own || entry->own != entry->base);
}
