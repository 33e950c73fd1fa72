/* What happens to IO when the drive cannot read, write or flush the objects' data. */
#include "tests/disk/sample.h"

static struct map_entry entry_of_volume(uint64_t index)
{
    struct object *volume = directory_find(&sample.disk->directory, "volume");

    return leaf_entry(tree_find(volume, index).leaf, index);
}

/* Fills that many clusters of "volume" with ones, and shares them with "monday". */
static void store_shared(uint64_t clusters, bool thick)
{
    EXPECT(disk_create(sample.disk, "volume", MIB, thick) == 0);
    for (uint64_t index = 0; index < clusters; index++)
        EXPECT(sample_write("volume", index * DISK_CLUSTER_BYTES, DISK_CLUSTER_BYTES, 1) == 0);
    EXPECT(sample_share("volume", "monday") == 0);
}

/* The first cluster gets ones in its base, and that many blocks of twos over them. Then it is
 * shared again, so that the next write is a merge. */
static struct map_entry store_two_parts(uint32_t own_blocks, bool thick)
{
    store_shared(1, thick);
    EXPECT(sample_write("volume", 0, own_blocks * 4096, 2) == 0 &&
           sample_share("volume", "tuesday") == 0);
    return entry_of_volume(0);
}

static void a_bad_sector_fails_only_its_reads(void)
{
    store_shared(1, false);
    drive.unreadable[0] = entry_of_volume(0).own * CLUSTER_BLOCKS;
    EXPECT(sample_read("volume", 0, 4096) == -EIO && !sample.sync_failed);
    EXPECT(sample_read("volume", 4096, 4096) == 1);
}

static void a_bad_sector_in_a_base_can_be_written_over(void)
{
    drive.unreadable[0] = store_two_parts(3, false).base * CLUSTER_BLOCKS + 8;
    EXPECT(sample_read("volume", 8 * 4096UL, 4096) == -EIO);
    EXPECT(sample_write("volume", 8 * 4096UL, 4096, 3) == 0);
    EXPECT(sample_read("volume", 0, 3 * 4096) == 2 &&
           sample_read("volume", 3 * 4096UL, 5 * 4096) == 1);
    EXPECT(sample_read("volume", 8 * 4096UL, 4096) == 3 &&
           sample_read("volume", 9 * 4096UL, 7 * 4096) == 1);
}

static void a_merge_leaves_a_bad_sector_where_it_is(void)
{
    drive.unreadable[0] = store_two_parts(1, false).own * CLUSTER_BLOCKS;
    EXPECT(sample_write("volume", 15 * 4096UL, 4096, 3) == 0);
    EXPECT(sample_read("volume", 0, 4096) == -EIO && sample_read("volume", 4096, 14 * 4096) == 1);
    EXPECT(sample_read("volume", 15 * 4096UL, 4096) == 3);
}

static void a_write_that_needs_a_bad_sector_fails_alone(void)
{
    struct map_entry entry = store_two_parts(3, true);
    uint64_t free_bytes = sample_free_bytes();

    drive.unreadable[0] = entry.own * CLUSTER_BLOCKS;
    EXPECT(sample_write("volume", 512, 512, 3) == -EIO && !sample.sync_failed);
    drive.unreadable[1] = entry.base * CLUSTER_BLOCKS + 8;
    EXPECT(sample_write("volume", 15 * 4096UL, 4096, 3) == -EIO && !sample.sync_failed);
    drive.unreadable[0] = drive.unreadable[1] = 0;
    EXPECT(sample_read("volume", 0, 3 * 4096) == 2 &&
           sample_read("volume", 3 * 4096UL, 13 * 4096) == 1 && sample_free_bytes() == free_bytes);
}

static void an_unaligned_write_can_cover_a_bad_sector(void)
{
    store_shared(1, false);
    drive.unreadable[0] = entry_of_volume(0).own * CLUSTER_BLOCKS + 8;
    EXPECT(sample_write("volume", 6 * 4096UL + 512, 4 * 4096, 2) == 0);
    EXPECT(sample_read("volume", 0, 6 * 4096 + 512) == 1 &&
           sample_read("volume", 6 * 4096UL + 512, 4 * 4096) == 2 &&
           sample_read("volume", 10 * 4096UL + 512, 6 * 4096 - 512) == 1);
}

static void a_bad_sector_keeps_only_a_base_that_needs_it_from_folding(void)
{
    store_shared(8, false);
    drive.unreadable[0] = entry_of_volume(0).own * CLUSTER_BLOCKS + 8;
    drive.unreadable[1] = entry_of_volume(1).own * CLUSTER_BLOCKS + 9;
    for (uint64_t index = 0; index < 8; index++)
        EXPECT(sample_write("volume", index * DISK_CLUSTER_BYTES + 8 * 4096UL, 4096, 2) == 0);
    EXPECT(disk_delete(sample.disk, "monday") == 0);
    await_idle(sample.disk);
    for (uint64_t index = 0; index < 8; index++) {
        uint64_t start = index * DISK_CLUSTER_BYTES;

        EXPECT(!entry_of_volume(index).base == (index != 1));
        EXPECT(sample_read("volume", start, 8 * 4096) == 1 &&
               sample_read("volume", start + 8 * 4096UL, 4096) == 2);
        EXPECT(sample_read("volume", start + 9 * 4096UL, 7 * 4096) == (index == 1 ? -EIO : 1));
    }
}

static void a_failed_durable_write_is_not_hidden_by_a_full_filesystem(void)
{
    const uint64_t middle = 5 * DISK_CLUSTER_BYTES;

    EXPECT(disk_create(sample.disk, "volume", GIB, false) == 0 &&
           sample_write("volume", middle, DISK_CLUSTER_BYTES, 1) == 0);
    drive.is_full_below = true;
    EXPECT(sample_write("volume", 0, 4096, 2) == -ENOSPC && !sample.sync_failed);
    drive.failure_odds = 1;
    EXPECT(sample_write("volume", middle - 4096, 8192, 2) < 0 && sample.sync_failed);
    EXPECT(sample_write("volume", middle + DISK_CLUSTER_BYTES - 4096, 8192, 2) < 0 &&
           sample.sync_failed);
    drive.failure_odds = 0;
    drive.is_full_below = false;
}

static int losses;

static void count_loss(UNUSED struct cache_watcher *watcher, int status)
{
    EXPECT(status == -EIO && !sample.disk->failure);
    losses++;
}

static void a_failed_flush_reaches_every_store_that_is_watched(void)
{
    struct cache_watcher watcher = {count_loss};
    struct store *stores[4];

    store_shared(1, false);
    for (size_t i = 0; i < ARRAY_COUNT(stores); i++) {
        EXPECT(disk_open_store(sample.disk, "monday", &stores[i]) == 0);
        stores[i]->watch_cache(stores[i], &watcher);
    }
    stores[2]->watch_cache(stores[2], NULL);
    stores[3]->close(stores[3]);
    drive.flush_failure_odds = 1;
    EXPECT(sample_run("volume", (struct store_io){.op = STORE_FLUSH}) == -EIO &&
           sample.sync_failed && losses == 2);
    for (size_t i = 0; i < 3; i++)
        stores[i]->close(stores[i]);
}

static void fail_a_durable_write_harmlessly(void)
{
    EXPECT(disk_create(sample.disk, "volume", MIB, false) == 0 &&
           sample_write("volume", 0, 4096, 1) == 0);
    drive.unwritable = entry_of_volume(0).own * CLUSTER_BLOCKS;
    EXPECT(sample_write("volume", 0, 4096, 2) == -EIO && !sample.disk->failure);
}

static void a_failed_durable_write_stops_a_pool_whose_stores_use_the_cache(void)
{
    struct cache_watcher watcher = {count_loss};
    struct store *store;

    fail_a_durable_write_harmlessly();
    EXPECT(disk_open_store(sample.disk, "volume", &store) == 0);
    store->watch_cache(store, &watcher);
    losses = 0;
    EXPECT(sample_write("volume", 0, 4096, 2) == -EIO && sample.disk->failure && losses == 1);
    store->close(store);
}

static void a_failed_durable_write_stops_a_checkpoint_whose_pages_are_in_the_cache(void)
{
    fail_a_durable_write_harmlessly();
    pthread_mutex_lock(&sample.disk->lock);
    checkpoint_request_locked(sample.disk);
    pthread_mutex_unlock(&sample.disk->lock);
    for (int i = 0; i < 100; i++)
        EXPECT(sample_write("volume", 0, 4096, 2) == -EIO);
    EXPECT(sample.disk->failure);
    sample_close();
    EXPECT(sample_open(DISK_SERVE) == 0 && sample.findings[0] == '\0');
}

static unsigned answers;

static void count_answer(struct store_io *io, int status)
{
    EXPECT(status == (io->offset ? 0 : -EIO));
    answers++;
}

static void a_durable_write_survives_the_failure_of_one_beside_it(void)
{
    static alignas(BLOCK_BYTES) uint8_t data[BLOCK_BYTES];
    struct store_io writes[2];
    struct store *store;
    struct ring ring;

    fail_a_durable_write_harmlessly();
    EXPECT(sample_write("volume", 4096, 4096, 1) == 0 &&
           disk_open_store(sample.disk, "volume", &store) == 0 && ring_init(&ring) == 0);
    for (int byte = 2; byte < 100; byte++) {
        memset(data, byte, sizeof(data));
        for (size_t i = 0; i < ARRAY_COUNT(writes); i++) {
            writes[i] =
                (struct store_io){STORE_WRITE, 4096, i * 4096, data, count_answer, .durable = true};
            store->submit(store, &ring, &writes[i]);
        }
        for (answers = 0; answers < ARRAY_COUNT(writes); ring_reap(&ring))
            ring_submit(&ring, RING_FOREVER);
        EXPECT(store_run(store, &ring, &(struct store_io){STORE_READ, 4096, 4096, .data = data}) ==
                   0 &&
               *data == byte);
    }
    store->close(store);
    ring_destroy(&ring);
}

int main(void)
{
    static const struct scenario scenarios[] = {
        SCENARIO(a_bad_sector_fails_only_its_reads),
        SCENARIO(a_bad_sector_in_a_base_can_be_written_over),
        SCENARIO(a_merge_leaves_a_bad_sector_where_it_is),
        SCENARIO(a_write_that_needs_a_bad_sector_fails_alone),
        SCENARIO(an_unaligned_write_can_cover_a_bad_sector),
        SCENARIO(a_bad_sector_keeps_only_a_base_that_needs_it_from_folding),
        SCENARIO(a_failed_durable_write_is_not_hidden_by_a_full_filesystem),
        SCENARIO(a_failed_flush_reaches_every_store_that_is_watched),
        SCENARIO(a_failed_durable_write_stops_a_pool_whose_stores_use_the_cache),
        SCENARIO(a_failed_durable_write_stops_a_checkpoint_whose_pages_are_in_the_cache),
        SCENARIO(a_durable_write_survives_the_failure_of_one_beside_it),
    };

    return run_scenarios(scenarios, ARRAY_COUNT(scenarios));
}
