/* Compares the pool with the model. */
#include <stdalign.h>
#include <string.h>

#include "blockd/store/disk/engine/state.h"
#include "tests/disk/trial.h"

bool pool_has_failed(void)
{
    return trial.disk->failure;
}

void subject_take_over(struct subject *to, struct subject *from)
{
    to->thick = from->thick;
    to->is_snapshot = from->is_snapshot;
    to->is_damaged = from->is_damaged;
    to->is_fixed = from->is_fixed;
    to->shared_at = from->shared_at;
    to->contents = from->contents;
    from->exists = false;
}

static bool read_site(struct store *store, unsigned site, void *data)
{
    struct store_io io = {STORE_READ, DISK_CLUSTER_BYTES, sector_offset(site * SITE_SECTORS),
                          .data = data};
    struct ring ring;
    int r;

    ring_init(&ring);
    while ((r = store_run(store, &ring, &io)) < 0 && machine_is_up() && !pool_has_failed())
        EXPECT(r == -EIO && drive.failure_odds);
    ring_destroy(&ring);
    return r == 0 && machine_is_up() && !drive.has_lost_cache;
}

bool read_and_fix(struct subject *subject, uint32_t since, struct instant *instant)
{
    uint8_t *data = aligned_alloc(BLOCK_BYTES, DISK_CLUSTER_BYTES);
    struct store *store = NULL;
    bool works = disk_open_store(trial.disk, subject->name, &store) == 0;

    EXPECT(data && (works || pool_has_failed()));
    for (unsigned site = 0; works && site < subject->contents.sites; site++) {
        struct extent extent = {site * SITE_SECTORS, (site + 1) * SITE_SECTORS};

        works = read_site(store, site, data);
        if (works) {
            contents_check(&subject->contents, subject->name, extent, data, since, instant);
            contents_fix(&subject->contents, extent, data);
        }
    }
    if (store)
        store->close(store);
    free(data);
    subject->is_fixed |= works;
    trial.is_stopping |= !works;
    return works;
}

static bool pool_has(const struct subject *subject)
{
    return disk_find(trial.disk, subject->name, &(struct disk_object){0}) == 0;
}

static void settle_doubt(struct subject *subject)
{
    struct disk_object object = {0};
    bool exists = disk_find(trial.disk, subject->name, &object) == 0;

    if (subject->doubt == MAY_EXIST) {
        EXPECT(!subject->partner || pool_has(subject->partner) == exists);
        subject->exists = exists;
    } else if (subject->doubt == MAY_HAVE_GROWN &&
               object.size_bytes == size_of_sites(subject->grown_sites)) {
        contents_grow(&subject->contents, subject->grown_sites);
    } else if (subject->doubt == MAY_HAVE_REPLACED && !exists) {
        subject_take_over(subject->partner, subject);
    }
    subject->doubt = NO_DOUBT;
}

static bool check_subject(struct subject *subject)
{
    struct disk_object object;
    struct store *store;

    EXPECT((disk_find(trial.disk, subject->name, &object) == 0) == subject->exists);
    if (!subject->exists)
        return true;
    EXPECT(object.size_bytes == size_of_sites(subject->contents.sites) &&
           object.thick == subject->thick);
    totals.damaged_objects += object.is_damaged && !subject->is_damaged;
    subject->is_damaged = object.is_damaged;
    if (!object.is_damaged)
        return read_and_fix(subject, subject->is_fixed ? model_tick() : subject->shared_at,
                            &(struct instant){0});
    EXPECT(trial.may_lose_pages && disk_open_store(trial.disk, subject->name, &store) < 0);
    return true;
}

bool check_recovered(void)
{
    for (size_t i = 0; i < SUBJECTS; i++)
        settle_doubt(&trial.subjects[i]);
    for (size_t i = 0; i < SUBJECTS; i++) {
        if (!check_subject(&trial.subjects[i]))
            return false;
    }
    return true;
}

static uint32_t stamp_at(const struct subject *subject, unsigned sector)
{
    return sector < subject->contents.sites * SITE_SECTORS
               ? subject->contents.sectors[sector].values[0].stamp
               : 0;
}

/* It asks for one range at a time, so that going on from an offset is tested too. */
void check_changes(const struct subject *subject, const struct subject *since)
{
    struct disk_range range = {0};

    for (unsigned i = 0; i < subject->contents.sites * SITE_SECTORS; i++) {
        if (stamp_at(subject, i) == stamp_at(since, i))
            continue;
        while (range.offset + range.bytes <= sector_offset(i))
            EXPECT(disk_find_changes(trial.disk, subject->name, since->name,
                                     range.offset + range.bytes, &range, 1) == 1);
        EXPECT(range.offset <= sector_offset(i));
    }
}

struct audit {
    uint32_t references[DRIVE_MAX_BYTES / DISK_CLUSTER_BYTES];
    struct node *nodes[256];
    unsigned node_references[256], node_count;
    int64_t pages, reserved_pages;
};

static void audit_node(struct audit *audit, struct node *node)
{
    unsigned number = 0;

    while (number < audit->node_count && audit->nodes[number] != node)
        number++;
    EXPECT(number < ARRAY_COUNT(audit->nodes));
    if (audit->node_references[number]++)
        return;
    audit->nodes[audit->node_count++] = node;
    audit->pages += !node->is_lost;
    for (unsigned i = 0; i < (node->level == DIRECTORY_LEVEL ? PAGE_OBJECTS : FANOUT); i++) {
        struct object *object = node->level == DIRECTORY_LEVEL ? node->objects[i] : NULL;
        struct node *child = object                          ? object->root
                             : node->level % DIRECTORY_LEVEL ? node->children[i]
                                                             : NULL;

        audit->reserved_pages += object ? object->reserved_pages : 0;
        if (child)
            audit_node(audit, child);
        if (node->level == 0) {
            audit->references[leaf_entry(node, i).own]++;
            audit->references[leaf_entry(node, i).base]++;
        }
    }
}

void audit_space(struct disk *disk)
{
    const struct space *space = &disk->space;
    struct audit audit = {0};
    int64_t free_clusters = 0, pages = 0;

    for (size_t i = 0; i < directory_page_count(&disk->directory); i++)
        audit_node(&audit, disk->directory.pages[i]);
    for (unsigned i = 0; i < audit.node_count; i++)
        EXPECT(audit.nodes[i]->references == audit.node_references[i]);
    for (uint32_t cluster = space->first; cluster < space->end; cluster++) {
        EXPECT(space_references(space, cluster) == audit.references[cluster]);
        free_clusters += !*space_use(space, cluster);
        pages += __builtin_popcount(*space_use(space, cluster) >> USE_PAGES_SHIFT);
    }
    EXPECT(nodes_in_memory == audit.node_count && space->free_clusters == free_clusters);
    EXPECT(pages + space->unplaced_pages - space->superseded_pages == audit.pages);
    EXPECT(space->reserved_pages == audit.reserved_pages && !space->conflicts);
}
