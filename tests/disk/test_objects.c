/* What objects cost, and what the engine tells about them. */
#include "common/clock.h"
#include "tests/disk/sample.h"

#define CLUSTER DISK_CLUSTER_BYTES
#define LEAF (COPIES * BLOCK_BYTES)

static bool has_usage(const char *name, uint64_t data, uint64_t held, uint64_t exclusive)
{
    struct disk_usage usage;

    await_idle(sample.disk);
    return disk_measure(sample.disk, name, &usage) == 0 && usage.data_bytes == data &&
           usage.held_bytes == held && usage.exclusive_bytes == exclusive;
}

static int discard(const char *name, uint64_t offset, uint32_t bytes)
{
    return sample_run(name, (struct store_io){STORE_ZERO, bytes, offset, .is_discard = true});
}

static void a_huge_object_with_little_data_costs_little(void)
{
    uint64_t free_bytes = sample_free_bytes(), last = DISK_OBJECT_MAX_BYTES - 512;

    EXPECT(disk_create(sample.disk, "volume", DISK_OBJECT_MAX_BYTES + 4096, false) == -EFBIG);
    EXPECT(disk_create(sample.disk, "volume", DISK_OBJECT_MAX_BYTES, false) == 0);
    EXPECT(sample_write("volume", last, 512, 1) == 0 && sample_write("volume", 0, 512, 2) == 0);
    EXPECT(nodes_in_memory == 10 && free_bytes - sample_free_bytes() == 4 * CLUSTER);
    EXPECT(sample_read("volume", last, 512) == 1 && sample_read("volume", last - 512, 512) == 0);
}

static void usage_tells_shared_space_from_exclusive_space(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 && has_usage("volume", 0, 0, 0));
    EXPECT(sample_write("volume", 0, CLUSTER, 1) == 0 &&
           sample_write("volume", CLUSTER, 4096, 1) == 0);
    EXPECT(has_usage("volume", CLUSTER + 4096, 2 * CLUSTER + LEAF, 2 * CLUSTER + LEAF));
    EXPECT(sample_share("volume", "snapshot") == 0 &&
           has_usage("snapshot", CLUSTER + 4096, 2 * CLUSTER + LEAF, 0));
    EXPECT(sample_write("volume", 0, CLUSTER, 2) == 0);
    EXPECT(has_usage("snapshot", CLUSTER + 4096, 2 * CLUSTER + LEAF, CLUSTER + LEAF));
    EXPECT(disk_delete(sample.disk, "snapshot") == 0 && discard("volume", 0, CLUSTER) == 0);
    EXPECT(has_usage("volume", 4096, CLUSTER + LEAF, CLUSTER + LEAF));
    EXPECT(discard("volume", CLUSTER, 4096) == 0 && has_usage("volume", 0, 0, 0));
}

static void changes_are_the_blocks_that_were_written_or_discarded(void)
{
    const struct disk_range expected[] = {{4096, 8192}, {CLUSTER, 4096}, {GIB - 4096, 4096}};
    struct disk_range ranges[4];

    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0);
    EXPECT(sample_write("volume", 0, CLUSTER, 1) == 0 &&
           sample_write("volume", CLUSTER, CLUSTER, 1) == 0);
    EXPECT(sample_share("volume", "monday") == 0 && sample_write("volume", 4096, 8192, 2) == 0);
    EXPECT(discard("volume", CLUSTER, 4096) == 0 && sample_write("volume", GIB - 512, 512, 2) == 0);
    EXPECT(sample_share("volume", "tuesday") == 0);
    EXPECT(disk_find_changes(sample.disk, "tuesday", "monday", 0, ranges, 4) == 3);
    EXPECT(memcmp(ranges, expected, sizeof(expected)) == 0);
    EXPECT(disk_find_changes(sample.disk, "monday", NULL, 0, ranges, 4) == 1 &&
           ranges[0].bytes == 2 * CLUSTER);
    EXPECT(disk_find_changes(sample.disk, "monday", "sunday", 0, ranges, 4) == -ENOENT);
}

static void nightly_writes_do_not_scatter_a_cluster_for_ever(void)
{
    char snapshot[] = "night0";

    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           sample_write("volume", 0, CLUSTER, 9) == 0);
    for (int night = 0; night < 4; night++, snapshot[5]++) {
        uint64_t held_bytes = (night < 3 ? 2 : 1) * CLUSTER + LEAF;

        EXPECT(sample_share("volume", snapshot) == 0 &&
               sample_write("volume", night * CLUSTER / 4, 4096, night + 1) == 0);
        EXPECT(has_usage("volume", CLUSTER, held_bytes, CLUSTER + LEAF));
    }
    for (int night = 0; night < 4; night++) {
        EXPECT(sample_read("volume", night * CLUSTER / 4, 4096) == night + 1);
        EXPECT(sample_read("volume", night * CLUSTER / 4 + 4096, CLUSTER / 4 - 4096) == 9);
    }
    EXPECT(sample_read("night0", 0, CLUSTER) == 9);
}

static uint64_t fill_pool(const char *name)
{
    uint64_t offset = 0;
    int r;

    EXPECT(disk_create(sample.disk, name, GIB, false) == 0);
    while ((r = sample_write(name, offset, 4096, 1)) == 0)
        offset += CLUSTER;
    EXPECT(r == -ENOSPC && sample_free_bytes() == 0);
    return offset;
}

static void a_full_pool_overwrites_frees_and_goes_on(void)
{
    EXPECT(disk_create(sample.disk, "old", GIB, false) == 0 &&
           sample_write("old", 0, 4096, 1) == 0);
    uint64_t end = fill_pool("volume");
    EXPECT(sample_write("volume", 0, CLUSTER, 2) == 0 && sample_read("volume", end, 4096) == 0);
    EXPECT(disk_create(sample.disk, "thick", 4096, true) == -ENOSPC);
    /* Neither of these writes may fail because the freeing is not done yet. */
    EXPECT(discard("volume", 0, CLUSTER) == 0 && sample_write("volume", end, 4096, 3) == 0);
    EXPECT(disk_delete(sample.disk, "old") == 0 &&
           sample_write("volume", end + CLUSTER, 4096, 3) == 0);
    drive.bytes += MIB;
    EXPECT(disk_measure_device(sample.disk) == 0 && sample_free_bytes() >= MIB);
}

static void write_all(const char *name, uint64_t size_bytes, int byte)
{
    for (uint64_t offset = 0; offset < size_bytes; offset += CLUSTER)
        EXPECT(sample_write(name, offset + 4096, 4096, byte) == 0);
}

static void deleting_a_snapshot_frees_its_space_even_in_a_full_pool(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0);
    for (uint64_t offset = 0; offset < 2 * MIB; offset += CLUSTER)
        EXPECT(sample_write("volume", offset, CLUSTER, 1) == 0);
    EXPECT(sample_share("volume", "snapshot") == 0);
    write_all("volume", 2 * MIB, 2);
    fill_pool("other");
    EXPECT(has_usage("volume", 2 * MIB, 4 * MIB + LEAF, 2 * MIB + LEAF));
    EXPECT(disk_delete(sample.disk, "snapshot") == 0 && sample_free_bytes() >= 2 * MIB);
    EXPECT(has_usage("volume", 2 * MIB, 2 * MIB + LEAF, 2 * MIB + LEAF));
    EXPECT(sample_read("volume", MIB, 4096) == 1 && sample_read("volume", MIB + 4096, 4096) == 2);
}

static void folding_goes_on_after_a_crash(void)
{
    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           sample_write("volume", 0, CLUSTER, 1) == 0);
    EXPECT(sample_share("volume", "snapshot") == 0 && sample_write("volume", 0, 512, 2) == 0);
    EXPECT(disk_delete(sample.disk, "snapshot") == 0);
    sample_crash();
    EXPECT(sample_open(DISK_SERVE) == 0 &&
           has_usage("volume", CLUSTER, CLUSTER + LEAF, CLUSTER + LEAF));
}

static void a_thick_object_keeps_its_reserve_through_snapshots_and_restarts(void)
{
    EXPECT(disk_create(sample.disk, "thick", 2 * MIB, true) == 0);
    write_all("thick", MIB, 1);
    uint64_t free_bytes = sample_free_bytes();
    EXPECT(sample_share("thick", "snapshot") == 0 && free_bytes - sample_free_bytes() >= MIB);
    EXPECT(disk_delete(sample.disk, "snapshot") == 0 && sample_free_bytes() == free_bytes);
    EXPECT(sample_share("thick", "snapshot") == 0);
    sample_crash();
    EXPECT(sample_open(DISK_SERVE) == 0);
    fill_pool("thin");
    write_all("thick", 2 * MIB, 2);
    EXPECT(discard("thick", 0, MIB) == 0 && sample_read("thick", 4096, 4096) == 2);
    EXPECT(sample_share("thick", "second") == -ENOSPC && sample_read("snapshot", 4096, 4096) == 1);
}

static void writes_during_a_deletion_do_not_leave_the_reserve_too_high(void)
{
    EXPECT(disk_create(sample.disk, "thick", 18 * MIB, true) == 0);
    write_all("thick", MIB, 1);
    uint64_t free_bytes = sample_free_bytes();
    EXPECT(sample_share("thick", "snapshot") == 0 && disk_delete(sample.disk, "snapshot") == 0);
    /* A reader keeps the round from dropping the snapshot until the write has copied the map. */
    atomic_uint *reader = reader_enter(&sample.disk->readers, 0);
    disk_await_freeing(sample.disk, monotonic_ms() + 100);
    EXPECT(sample_write("thick", 0, 4096, 2) == 0);
    reader_leave(&reader);
    EXPECT(sample_free_bytes() == free_bytes);
}

static void taking_and_discarding_in_turn_does_not_use_up_the_pool(void)
{
    struct disk_status status;
    uint64_t free_bytes = sample_free_bytes();

    EXPECT(disk_create(sample.disk, "volume", 4 * MIB, false) == 0);
    for (int turn = 0; turn < 50; turn++) {
        EXPECT(sample_run("volume",
                          (struct store_io){STORE_ZERO, 4 * MIB, .keep_allocated = true}) == 0);
        disk_describe(sample.disk, &status);
        EXPECT(free_bytes - status.free_bytes <= 9 * MIB && discard("volume", 0, 4 * MIB) == 0);
    }
}

static uint32_t shared_cluster;

static void *write_next_sector(UNUSED void *unused)
{
    EXPECT(sample_write("volume", 512, 512, 2) == 0);
    return NULL;
}

static void copy_block_and_end_sharing(void)
{
    pthread_t worker;

    pthread_create(&worker, NULL, write_next_sector, NULL);
    pthread_join(worker, NULL);
    space_drop(&sample.disk->space, shared_cluster);
}

/* The extra reference stands for a deleted snapshot that the reclaimer is about to drop. */
static void an_overwrite_notices_that_its_cluster_has_become_a_base(void)
{
    EXPECT(disk_create(sample.disk, "volume", MIB, false) == 0 &&
           sample_write("volume", 0, CLUSTER, 1) == 0);
    shared_cluster = leaf_entry(directory_find(&sample.disk->directory, "volume")->root, 0).own;
    space_hold(&sample.disk->space, shared_cluster);
    world_overtake_reader(copy_block_and_end_sharing);
    EXPECT(sample_write("volume", 0, 512, 2) == 0 && sample_read("volume", 0, 1024) == 2);
}

static void a_truncated_end_does_not_come_back(void)
{
    struct disk_object object;

    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           sample_write("volume", 0, CLUSTER, 1) == 0);
    EXPECT(sample_write("volume", GIB - 512, 512, 1) == 0 && sample_share("volume", "clone") == 0);
    EXPECT(disk_truncate(sample.disk, "clone", 8192) == 0);
    EXPECT(disk_find(sample.disk, "clone", &object) == 0 && object.size_bytes == 8192);
    EXPECT(disk_create(sample.disk, "clone", GIB, false) == 0 &&
           sample_read("clone", 0, 8192) == 1);
    EXPECT(sample_read("clone", 8192, 8192) == 0 && sample_read("clone", GIB - 512, 512) == 0);
    EXPECT(sample_read("volume", 0, CLUSTER) == 1);
}

static void a_share_replaces_its_target_and_a_group_is_whole_or_refused(void)
{
    struct disk_share group[] = {{"a", .target = "c"}, {"nothing", .target = "d"}};
    struct disk_object objects[4];

    EXPECT(disk_create(sample.disk, "a", MIB, false) == 0 &&
           disk_create(sample.disk, "b", MIB, false) == 0);
    EXPECT(sample_write("a", 0, 512, 1) == 0 && sample_write("b", 512, 512, 2) == 0);
    EXPECT(disk_share(sample.disk, group, 2) == -ENOENT && sample_share("a", "a") == -EINVAL);
    EXPECT(sample_share("a", "no/slash") == -EINVAL && sample_share("a", "b") == 0);
    sample_crash();
    EXPECT(sample_open(DISK_SERVE) == 0 && sample_read("b", 0, 512) == 1 &&
           sample_read("b", 512, 512) == 0);
    EXPECT(disk_list(sample.disk, "", objects, 4) == 2 &&
           disk_list(sample.disk, "a", objects, 4) == 1);
    EXPECT(strcmp(objects[0].name, "b") == 0);
}

static void the_store_of_a_deleted_object_does_not_read_zeros(void)
{
    alignas(BLOCK_BYTES) uint8_t data[BLOCK_BYTES];
    struct store *store;
    struct ring ring;

    EXPECT(disk_create(sample.disk, "volume", MIB, false) == 0);
    EXPECT(disk_open_store(sample.disk, "volume", &store) == 0 &&
           disk_delete(sample.disk, "volume") == 0);
    ring_init(&ring);
    for (const enum store_op *op =
             (enum store_op[]){STORE_READ, STORE_WRITE, STORE_ZERO, STORE_MAP, STORE_FLUSH};
         *op != STORE_FLUSH; op++)
        EXPECT(store_run(store, &ring, &(struct store_io){*op, sizeof(data), .data = data}) ==
               STORE_DAMAGED);
    ring_destroy(&ring);
    store->close(store);
}

static void maps_take_no_more_memory_than_their_limit(void)
{
    uint64_t offset = 0;

    sample.disk->node_limit = 20;
    EXPECT(disk_create(sample.disk, "volume", TIB, false) == 0);
    while (sample_write("volume", offset, 4096, 1) == 0)
        offset += DISK_LOST_UNIT_BYTES;
    EXPECT(nodes_in_memory == 20 && sample_free_bytes() == 0);
    EXPECT(discard("volume", 0, GIB) == 0 && sample_write("volume", offset, 4096, 1) == 0);
}

static uint64_t weight_of(const char *name, uint64_t number)
{
    uint64_t bytes = 0;

    EXPECT(disk_weigh(sample.disk, name, number, &bytes) == 0);
    return bytes;
}

/* The map has a root, two nodes below it, and three leaves. */
static void shared_data_is_weighed_once(void)
{
    const uint64_t offsets[] = {0, CLUSTER, 3 * DISK_LOST_UNIT_BYTES, TIB - CLUSTER};

    EXPECT(disk_create(sample.disk, "volume", TIB, false) == 0);
    for (size_t i = 0; i < ARRAY_COUNT(offsets); i++)
        EXPECT(sample_write("volume", offsets[i], CLUSTER, 1) == 0);
    EXPECT(sample_share("volume", "snapshot") == 0);
    EXPECT(weight_of("volume", 1) == 4 * CLUSTER + 6 * DISK_PAGE_BYTES);
    EXPECT(weight_of("snapshot", 1) == 0);

    EXPECT(sample_write("volume", 0, CLUSTER, 2) == 0);
    await_idle(sample.disk);
    EXPECT(weight_of("snapshot", 2) + weight_of("volume", 2) == 5 * CLUSTER + 9 * DISK_PAGE_BYTES);
}

static void a_sparse_map_weighs_what_it_takes_of_the_memory(void)
{
    struct disk_status status;

    sample.disk->node_limit = 20;
    EXPECT(disk_create(sample.disk, "volume", TIB, false) == 0);
    for (uint64_t offset = 0; nodes_in_memory < 15; offset += DISK_LOST_UNIT_BYTES)
        EXPECT(sample_write("volume", offset, 4096, 1) == 0);
    disk_describe(sample.disk, &status);
    EXPECT(status.free_bytes - status.unmappable_bytes == status.total_bytes / 20 * 5);
    EXPECT(weight_of("volume", 1) == status.total_bytes / 20 * 14);
}

static void a_pool_leaves_memory_to_the_other_pools(void)
{
    uint64_t offset = 0;

    sample.disk->node_limit = 90;
    open_disks++;
    EXPECT(disk_create(sample.disk, "volume", TIB, false) == 0);
    while (sample_write("volume", offset, 4096, 1) == 0)
        offset += DISK_LOST_UNIT_BYTES;
    open_disks--;
    EXPECT(nodes_in_memory == 80);
}

int main(void)
{
    static const struct scenario scenarios[] = {
        SCENARIO(a_huge_object_with_little_data_costs_little),
        SCENARIO(usage_tells_shared_space_from_exclusive_space),
        SCENARIO(changes_are_the_blocks_that_were_written_or_discarded),
        SCENARIO(nightly_writes_do_not_scatter_a_cluster_for_ever),
        SCENARIO(a_full_pool_overwrites_frees_and_goes_on),
        SCENARIO(deleting_a_snapshot_frees_its_space_even_in_a_full_pool),
        SCENARIO(folding_goes_on_after_a_crash),
        SCENARIO(a_thick_object_keeps_its_reserve_through_snapshots_and_restarts),
        SCENARIO(writes_during_a_deletion_do_not_leave_the_reserve_too_high),
        SCENARIO(taking_and_discarding_in_turn_does_not_use_up_the_pool),
        SCENARIO(an_overwrite_notices_that_its_cluster_has_become_a_base),
        SCENARIO(a_truncated_end_does_not_come_back),
        SCENARIO(a_share_replaces_its_target_and_a_group_is_whole_or_refused),
        SCENARIO(the_store_of_a_deleted_object_does_not_read_zeros),
        SCENARIO(maps_take_no_more_memory_than_their_limit),
        SCENARIO(shared_data_is_weighed_once),
        SCENARIO(a_sparse_map_weighs_what_it_takes_of_the_memory),
        SCENARIO(a_pool_leaves_memory_to_the_other_pools),
    };

    return run_scenarios(scenarios, ARRAY_COUNT(scenarios));
}
