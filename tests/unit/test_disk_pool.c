/* A disk pool in a real file, through `struct pool_ops`. */
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "blockd/store/disk/engine/disk.h"
#include "blockd/store/disk/type.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#define SIZE (16 * MIB)

enum {
    BLOCK = 4096,
    MANY = 1100, /* more than the pool asks of the engine at once */
};

static char path[32];
static struct pool *pool;
static _Thread_local struct ring ring;

static int open_pool(void)
{
    static struct pool_config config = {"pool", path, .type = &disk_pool_type};
    struct error error;

    return disk_pool_type.open(&config, &(struct pool_context){0}, &pool, &error);
}

static int set_up(UNUSED void **state)
{
    struct error error;

    snprintf(path, sizeof(path), "/tmp/berth-pool-XXXXXX");
    AUTO(close_fd) int fd = mkstemp(path);
    return fd < 0 || ftruncate(fd, 128 * MIB) || ring_init(&ring) ||
           disk_format(path, &(struct disk_format_options){0}, &error) || open_pool();
}

static int tear_down(UNUSED void **state)
{
    pool->ops->close(pool);
    ring_destroy(&ring);
    return unlink(path);
}

static const char *id_of(unsigned number)
{
    static char ids[MANY][ID_SIZE];

    snprintf(ids[number], ID_SIZE, "vol_%024x", number);
    return ids[number];
}

static struct volume_shape shape_of(unsigned number)
{
    return (struct volume_shape){id_of(number), .size_bytes = SIZE};
}

static struct store *open_volume(unsigned number)
{
    struct store *store;

    assert_int_equal(
        pool->ops->open(pool, &(struct volume_shape){.id = id_of(number)}, 512, &store), 0);
    return store;
}

static void create(unsigned number, bool thick)
{
    assert_int_equal(
        pool->ops->create(pool, &(struct volume_shape){id_of(number), SIZE, .thick = thick}), 0);
}

static int write_mark(struct store *store, uint64_t offset, uint64_t mark)
{
    alignas(BLOCK) uint64_t block[BLOCK / sizeof(uint64_t)] = {mark};

    return store_run(store, &ring, &(struct store_io){STORE_WRITE, BLOCK, offset, .data = block});
}

/* Writes `count` blocks that are `stride` apart. */
static void mark(unsigned number, uint64_t offset, uint64_t stride, unsigned count)
{
    struct store *store = open_volume(number);

    for (unsigned i = 0; i < count; i++)
        assert_int_equal(write_mark(store, offset + i * stride, 1), 0);
    store->close(store);
}

static uint64_t read_mark(unsigned number, uint64_t offset)
{
    alignas(BLOCK) uint64_t block[BLOCK / sizeof(uint64_t)];
    struct store *store = open_volume(number);

    assert_int_equal(
        store_run(store, &ring, &(struct store_io){STORE_READ, BLOCK, offset, .data = block}), 0);
    store->close(store);
    return *block;
}

static struct copy_request request_for(unsigned source, unsigned target)
{
    return (struct copy_request){shape_of(target), shape_of(source), pool,
                                 .source_may_change = true};
}

static void copy(struct copy_request request)
{
    assert_int_equal(pool->ops->prepare_copy(pool, &request, 0, &(unsigned){0}), 0);
    assert_int_equal(pool->ops->commit_copy(pool, request.target.id), 0);
}

static int count_entries(void)
{
    struct pool_entry entries[MANY];

    return pool->ops->list(pool, "", entries, MANY);
}

static atomic_bool is_stopping;
static _Atomic uint64_t last_mark;

/* Writes 1, 2, 3 and so on to both stores in turn, and never to the second before the first. */
static void *count_up(void *argument)
{
    struct store **stores = argument;

    if (ring_init(&ring) < 0)
        abort();
    while (!is_stopping) {
        if (write_mark(stores[0], 0, last_mark + 1) < 0 ||
            write_mark(stores[1], 0, last_mark + 1) < 0)
            abort();
        last_mark++;
    }
    ring_destroy(&ring);
    return NULL;
}

TEST(a_group_shows_its_volumes_at_one_instant)
{
    const struct copy_request group[] = {request_for(0, 2), request_for(1, 3)};
    pthread_t writer;

    assert_true(pool->type->copies_groups);
    create(0, false);
    create(1, true);
    struct store *stores[] = {open_volume(0), open_volume(1)};
    assert_int_equal(pthread_create(&writer, NULL, count_up, stores), 0);
    for (unsigned round = 0; round < 50 || last_mark < 100; round++) {
        uint64_t acknowledged = last_mark;

        assert_int_equal(pool->ops->prepare_group(pool, group, 2), 0);
        assert_int_equal(pool->ops->commit_copy(pool, id_of(2)), 0);
        assert_int_equal(pool->ops->commit_copy(pool, id_of(3)), 0);
        uint64_t second = read_mark(3, 0);
        assert_true(second >= acknowledged);
        assert_in_range(read_mark(2, 0), second, second + 1);
    }
    is_stopping = true;
    pthread_join(writer, NULL);
    stores[0]->close(stores[0]);
    stores[1]->close(stores[1]);
}

TEST(a_group_that_fails_leaves_nothing)
{
    struct copy_request group[POOL_GROUP_MAX + 1] = {request_for(0, 2), request_for(1, 3)};

    create(0, false);
    assert_int_equal(pool->ops->prepare_group(pool, group, 2), -ENOENT);
    create(1, false);
    group[1].target = (struct volume_shape){id_of(3), GIB, .thick = true};
    assert_int_equal(pool->ops->prepare_group(pool, group, 2), -ENOSPC);
    group[1].source.size_bytes = 2 * SIZE;
    assert_int_equal(pool->ops->prepare_group(pool, group, 2), STORE_DAMAGED);
    group[1].source_pool = &(struct pool){0};
    assert_int_equal(pool->ops->prepare_group(pool, group, 2), -EXDEV);
    assert_int_equal(pool->ops->prepare_group(pool, group, ARRAY_COUNT(group)), -EINVAL);
    assert_int_equal(count_entries(), 2);
}

TEST(a_copy_of_a_source_that_has_grown_has_the_size_that_was_ordered)
{
    struct copy_request request = request_for(0, 1);
    uint64_t size_bytes;

    create(0, false);
    mark(0, MIB, BLOCK, 2);
    request.source.size_bytes = request.target.size_bytes = MIB + BLOCK;
    copy(request);
    assert_int_equal(pool->ops->find(pool, id_of(1), &size_bytes), 0);
    assert_int_equal(size_bytes, MIB + BLOCK);
    create(1, false);
    assert_int_equal(read_mark(1, MIB), 1);
    assert_int_equal(read_mark(1, MIB + BLOCK), 0);
    assert_int_equal(read_mark(0, MIB + BLOCK), 1);
}

TEST(a_prepared_copy_outlasts_a_restart_and_counts_only_once_committed)
{
    const struct copy_request request = request_for(0, 1);
    struct pool_entry entry;

    create(0, false);
    create(1, false);
    mark(0, 0, BLOCK, 1);
    assert_int_equal(pool->ops->prepare_copy(pool, &request, 0, &(unsigned){0}), 0);
    pool->ops->abort_copies(pool, NULL);
    assert_int_equal(pool->ops->commit_copy(pool, id_of(1)), 0);
    assert_int_equal(pool->ops->prepare_copy(pool, &request, 0, &(unsigned){0}), 0);
    pool->ops->close(pool);
    assert_int_equal(open_pool(), 0);
    assert_int_equal(pool->ops->list(pool, id_of(0), &entry, 1), 1);
    assert_true(entry.has_data && entry.has_uncommitted_copy);
    assert_int_equal(read_mark(1, 0), 0);
    assert_int_equal(pool->ops->commit_copy(pool, id_of(1)), 0);
    assert_int_equal(read_mark(1, 0), 1);
}

TEST(a_list_goes_on_after_any_id)
{
    struct pool_entry entries[MANY];

    for (unsigned i = 0; i < MANY; i++)
        create(i, false);
    assert_int_equal(pool->ops->list(pool, id_of(9), entries, MANY - 20), MANY - 20);
    assert_string_equal(entries[0].id, id_of(10));
    assert_string_equal(entries[MANY - 21].id, id_of(MANY - 11));
    assert_int_equal(pool->ops->list(pool, id_of(MANY - 11), entries, MANY), 10);
    assert_int_equal(entries[0].size_bytes, SIZE);
}

static bool lies_in(const struct pool_range *range, uint64_t offset)
{
    return range->offset <= offset && offset < range->offset + range->bytes;
}

TEST(the_changes_are_what_was_written_or_discarded_between_two_snapshots)
{
    const uint64_t stride = 2 * DISK_CLUSTER_BYTES;
    struct pool_range ranges[MANY];

    assert_true(pool->type->tracks_changes);
    create(0, false);
    mark(0, 0, MIB, 2);
    copy(request_for(0, 1));
    mark(0, 2 * MIB, stride, 100);
    struct store *store = open_volume(0);
    assert_int_equal(store_run(store, &ring, &(struct store_io){STORE_ZERO, BLOCK, .offset = MIB}),
                     0);
    store->close(store);
    copy(request_for(0, 2));
    mark(0, SIZE - BLOCK, BLOCK, 1);

    assert_int_equal(pool->ops->find_changes(pool, id_of(2), id_of(1), 0, ranges, MANY), 101);
    assert_true(lies_in(&ranges[0], MIB));
    for (unsigned i = 0; i < 100; i++) {
        assert_true(lies_in(&ranges[i + 1], 2 * MIB + i * stride));
        assert_true(ranges[i + 1].bytes <= DISK_CLUSTER_BYTES);
    }
    assert_int_equal(pool->ops->find_changes(pool, id_of(2), id_of(1), 3 * MIB, ranges, 2), 2);
    assert_int_equal(ranges[1].offset, 3 * MIB + stride);
    assert_int_equal(pool->ops->find_changes(pool, id_of(1), NULL, 0, ranges, MANY), 2);
    assert_int_equal(pool->ops->find_changes(pool, id_of(1), id_of(1), 0, ranges, MANY), 0);
    assert_int_equal(pool->ops->find_changes(pool, id_of(1), id_of(9), 0, ranges, MANY), -ENOENT);
}

static struct pool_usage usage_of(unsigned number)
{
    struct pool_usage usage;

    assert_int_equal(pool->ops->count_usage(pool, id_of(number), &usage), 0);
    return usage;
}

TEST(usage_tells_shared_space_from_exclusive_space)
{
    const uint64_t map_bytes = 256 * KIB; /* at most */

    assert_true(pool->type->counts_usage);
    create(0, false);
    mark(0, 0, BLOCK, MIB / BLOCK);
    assert_int_equal(usage_of(0).data_bytes, MIB);
    assert_in_range(usage_of(0).exclusive_bytes, MIB, MIB + map_bytes);
    copy(request_for(0, 1));
    assert_in_range(usage_of(1).held_bytes, MIB, MIB + map_bytes);
    assert_in_range(usage_of(1).exclusive_bytes, 0, map_bytes);
    mark(0, 4 * MIB, BLOCK, MIB / BLOCK);
    assert_int_equal(usage_of(0).data_bytes, 2 * MIB);
    assert_in_range(usage_of(0).exclusive_bytes, MIB, MIB + map_bytes);
    assert_int_equal(pool->ops->destroy(pool, id_of(0)), 0);
    uint64_t deadline_ms = monotonic_ms() + 60000;
    while (usage_of(1).exclusive_bytes < MIB)
        assert_true(monotonic_ms() < deadline_ms);
    assert_int_equal(pool->ops->count_usage(pool, id_of(0), &(struct pool_usage){0}), -ENOENT);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(a_group_shows_its_volumes_at_one_instant),
        POOL_TEST(a_group_that_fails_leaves_nothing),
        POOL_TEST(a_copy_of_a_source_that_has_grown_has_the_size_that_was_ordered),
        POOL_TEST(a_prepared_copy_outlasts_a_restart_and_counts_only_once_committed),
        POOL_TEST(a_list_goes_on_after_any_id),
        POOL_TEST(the_changes_are_what_was_written_or_discarded_between_two_snapshots),
        POOL_TEST(usage_tells_shared_space_from_exclusive_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
