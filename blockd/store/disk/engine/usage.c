/* What an object holds of the pool, and whether a change would add to that.
 *
 * A node that has been weighed is marked, and is skipped with all that is below it. So weighing all
 * objects takes time in proportion to the pool's data, however many snapshots share it. */
#include "blockd/store/disk/engine/state.h"

struct weighing {
    struct disk *disk;
    uint16_t mark;
    uint64_t nodes, data_bytes;
};

/* A cluster that several leaves refer to is divided between them. */
static uint64_t part_of_cluster(const struct disk *disk, uint32_t cluster)
{
    uint32_t references = cluster ? space_references(&disk->space, cluster) : 0;

    return references ? DISK_CLUSTER_BYTES / references : 0;
}

static void weigh_leaf(struct weighing *weighing, const struct node *leaf)
{
    leaf_prefetch(weighing->disk, leaf);
    for (unsigned i = 0; i < FANOUT; i++) {
        struct map_entry entry = leaf_entry(leaf, i);

        weighing->data_bytes += part_of_cluster(weighing->disk, entry.own) +
                                part_of_cluster(weighing->disk, entry.base);
    }
}

/* Weighs the first leaf of the node from `index` on, and returns the index at which to go on. A
 * node is marked once its end has been reached. */
static uint64_t weigh_next(struct weighing *weighing, struct node *node, uint64_t index)
{
    uint64_t end = (index | (level_span(node->level) - 1)) + 1;

    if (node->weighed_in == weighing->mark || node->is_lost)
        return end;
    if (node->level == 0)
        weigh_leaf(weighing, node);
    while (node->level > 0 && index < end) {
        uint64_t span = level_span(node->level - 1);
        struct node *child = node->children[index / span % FANOUT];

        index = child ? weigh_next(weighing, child, index) : (index | (span - 1)) + 1;
        if (child && index < end)
            return index;
    }
    node->weighed_in = weighing->mark;
    weighing->nodes++;
    return end;
}

static uint64_t weigh_as_reader(struct weighing *weighing, const struct object *object,
                                uint64_t index)
{
    AS_READER(&weighing->disk->readers);
    struct node *root = object->root;

    return root && index < level_span(root->level) ? weigh_next(weighing, root, index) : UINT64_MAX;
}

int disk_weigh(struct disk *disk, const char *name, uint64_t number, uint64_t *bytes)
{
    /* A new node has the mark 0. */
    struct weighing weighing = {disk, .mark = number % UINT16_MAX + 1};
    struct object *object = object_acquire(disk, name);
    struct disk_status status;

    if (!object)
        return -ENOENT;
    for (uint64_t index = 0; index != UINT64_MAX;)
        index = weigh_as_reader(&weighing, object, index);
    disk_describe(disk, &status);
    LOCKED(&disk->lock);
    *bytes = MAX(weighing.data_bytes + (weighing.nodes + object->reserved_pages) * DISK_PAGE_BYTES,
                 weighing.nodes * status.node_weight_bytes);
    object_release_locked(object);
    return 0;
}

static bool owns_cluster(struct disk *disk, const struct object *object, uint64_t index)
{
    struct spot spot = tree_find(object, index);

    return entry_is_writable(disk, &spot, tree_read_entry(disk, &spot, index));
}

/* A discard copies the shared nodes that it changes. It drops a leaf that it covers. */
static bool changes_shared_node(const struct node *node, uint64_t offset, uint64_t end)
{
    uint64_t span = level_span(node->level) * DISK_CLUSTER_BYTES, part = span / FANOUT;
    uint64_t first = node->first_index * DISK_CLUSTER_BYTES;

    if (node->is_lost || (node->level == 0 && offset <= first && end >= first + span))
        return false;
    if (node->references > 1)
        return true;
    for (uint64_t at = MAX(offset - offset % part, first);
         node->level && at < MIN(end, first + span); at += part) {
        const struct node *child = node->children[at / part % FANOUT];

        if (child && changes_shared_node(child, offset, end))
            return true;
    }
    return false;
}

/* A part of a block is written with zeros. */
static bool splits_shared_block(struct disk *disk, const struct object *object, uint64_t offset)
{
    uint64_t index = offset / DISK_CLUSTER_BYTES;
    struct spot spot = tree_find(object, index);
    struct map_entry entry = tree_read_entry(disk, &spot, index);

    return offset % BLOCK_BYTES && (entry.own || entry.base) &&
           !entry_is_writable(disk, &spot, entry);
}

/* The longest change has 65,536 clusters. */
bool change_needs_space(struct disk *disk, const struct object *object, const struct store_io *io)
{
    uint64_t end = io->offset + io->bytes;
    AS_READER(&disk->readers);
    const struct node *root = object->root;

    if (io->op == STORE_ZERO && !io->keep_allocated)
        return (root && changes_shared_node(root, io->offset, end)) ||
               splits_shared_block(disk, object, io->offset) ||
               splits_shared_block(disk, object, end);
    for (uint64_t index = io->offset / DISK_CLUSTER_BYTES; index < howmany(end, DISK_CLUSTER_BYTES);
         index++) {
        if (!owns_cluster(disk, object, index))
            return true;
    }
    return false;
}
