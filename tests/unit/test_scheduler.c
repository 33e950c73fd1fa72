/* Cases that the random laws leave out or seldom meet. */
#include "common/units.h"
#include "quota/background.h"
#include "tests/unit/unit.h"
#include "tests/unit/world.h"

#define ALL QOS_ALL_LANES
#define assert_near(value, expected) assert_in_range(value, (expected)*0.97, (expected)*1.03)

static struct world *world;
static struct world_tenant *tenant, *rival;
static struct world_volume *first, *second;

/* A tenant with two volumes and a rival with one, all idle, in a pool without a capacity. */
static int set_up(UNUSED void **state)
{
    world = world_new(1);
    world->tenant_count = 2;
    tenant = &world->tenants[0];
    rival = &world->tenants[1];
    tenant->volume_count = 2;
    rival->volume_count = 1;
    first = &tenant->volumes[0];
    second = &tenant->volumes[1];
    first->bytes = second->bytes = rival->volumes->bytes = 4096;
    return 0;
}

static struct qos_meter *iops(struct gauge *gauge, unsigned scope)
{
    return &gauge->qos.meters[scope][QOS_OPERATIONS];
}

static uint64_t served(const struct gauge *gauge, unsigned scope)
{
    return gauge->served[scope][QOS_OPERATIONS];
}

static uint64_t balance(void)
{
    return limiter_burst_balance(&first->real.limiter, ALL, QOS_OPERATIONS, world->now_ns);
}

TEST(a_burst_lasts_its_seconds_and_is_earned_back)
{
    *iops(&first->gauge, ALL) = (struct qos_meter){.limit = 100, .burst = 1000, .burst_seconds = 5};
    first->depths[QOS_READ] = 4;
    world_start(world);
    world_run(world, 4);
    assert_near(served(&first->gauge, ALL), 4000);
    world_run(world, 1);
    world_run(world, 10);
    assert_near(served(&first->gauge, ALL), 1000);
    assert_int_equal(balance(), 0);

    qos_volume_configure(&first->real, &first->gauge.qos, world->now_ns);
    world->now_ns += 10 * NS_PER_SECOND;
    assert_near(balance(), 1000);
    world->now_ns += 100 * NS_PER_SECOND;
    assert_int_equal(balance(), 4500);
}

TEST(reads_do_not_wait_behind_throttled_writes)
{
    iops(&first->gauge, QOS_WRITE)->limit = 10;
    iops(&first->gauge, ALL)->limit = 1000;
    first->depths[QOS_WRITE] = WORLD_DEPTH;
    first->depths[QOS_READ] = 1;
    world_start(world);
    world_run(world, 10);
    assert_near(served(&first->gauge, QOS_WRITE), 100);
    assert_near(served(&first->gauge, QOS_READ), 9900);
}

TEST(weights_hold_under_a_tenants_write_limit_while_it_reads)
{
    iops(&tenant->gauge, QOS_WRITE)->limit = 400;
    iops(&tenant->gauge, ALL)->limit = 5000;
    tenant->volume_count = 3;
    tenant->volumes[2] = (struct world_volume){.bytes = 4096, .depths[QOS_READ] = 4};
    first->depths[QOS_WRITE] = second->depths[QOS_WRITE] = 4;
    second->gauge.qos.weight = 3;
    world_start(world);
    world_run(world, 1);
    world_run(world, 10);
    assert_near(served(&first->gauge, ALL), 1000);
    assert_near(served(&second->gauge, ALL), 3000);
    assert_near(served(&tenant->gauge, QOS_READ), 46000);
}

TEST(a_tenants_limit_spans_its_pools_and_neither_takes_all)
{
    iops(&tenant->gauge, ALL)->limit = 1000;
    first->depths[QOS_READ] = second->depths[QOS_READ] = 4;
    second->pool = 1;
    world_start(world);
    world_run(world, 10);
    assert_near(served(&tenant->gauge, ALL), 10000);
    assert_in_range(served(&second->gauge, ALL), 3000, 7000);
}

TEST(a_pool_that_is_wholly_reserved_starves_nobody)
{
    world->pools->capacity.rates[ALL][QOS_OPERATIONS] = 1000;
    iops(&first->gauge, ALL)->reservation = 1000;
    first->depths[QOS_READ] = second->depths[QOS_READ] = rival->volumes->depths[QOS_READ] = 4;
    world_start(world);
    world_run(world, 10);
    world_run(world, 10);
    assert_near(served(&first->gauge, ALL), 10000);
    assert_in_range(served(&second->gauge, ALL), 10, 200);
    assert_in_range(served(&rival->gauge, ALL), 10, 200);
}

TEST(a_flood_without_bytes_gets_no_more_than_its_weight)
{
    world->pools->capacity.rates[ALL][QOS_BYTES] = 1000 * 4096;
    rival->volumes->bytes = 0;
    rival->volumes->depths[QOS_WRITE] = WORLD_DEPTH;
    first->depths[QOS_READ] = 2;
    world_start(world);
    world_run(world, 10);
    assert_near(served(&first->gauge, ALL), 5000);
}

TEST(a_change_applies_at_once_whatever_is_owed)
{
    struct qos_meter *bytes = &first->gauge.qos.meters[ALL][QOS_BYTES];

    bytes->limit = 4096;
    first->bytes = MIB;
    first->depths[QOS_WRITE] = 4;
    world_start(world);
    for (uint64_t rate = 1000; rate >= 100; rate /= 10) {
        world_run(world, 1);
        bytes->limit = rate * MIB;
        qos_volume_configure(&first->real, &first->gauge.qos, world->now_ns);
        world_run(world, 1);
        assert_in_range(served(&first->gauge, ALL), rate, rate * 1.06);
    }
}

TEST(reserved_io_does_not_wait_for_a_large_write)
{
    struct qos_request read = {.lane = QOS_READ, .bytes = 4096};
    int64_t again_ns;

    world->pools->capacity.rates[ALL][QOS_BYTES] = 50 * MIB;
    iops(&tenant->gauge, ALL)->reservation = 100;
    rival->volumes->bytes = 32 * MIB;
    rival->volumes->depths[QOS_WRITE] = WORLD_DEPTH;
    world_start(world);
    world_run(world, 1);
    for (int i = 0; i < 100; i++) {
        world_run(world, 0.013);
        qos_enqueue(&first->real, &read, world->now_ns);
        assert_ptr_equal(qos_next(&world->pools->real, world->now_ns, &again_ns), &read);
    }
}

TEST(a_tenant_that_pauses_keeps_only_a_moment_of_its_turns)
{
    world->pools->capacity.rates[ALL][QOS_OPERATIONS] = 1000;
    first->depths[QOS_READ] = rival->volumes->depths[QOS_READ] = 4;
    world_start(world);
    world_remove_volume(world, first);
    world_run(world, 10);
    world_add_volume(world, first);
    world_run(world, 1);
    assert_in_range(served(&first->gauge, ALL), 515, 535);
}

/* Returns how many steps of a MiB background work makes in ten seconds. */
static unsigned run_background(int64_t step_ns, bool beside_io)
{
    const struct qos_request step = {.lane = QOS_WRITE, .bytes = MIB};
    int64_t end_ns = world->now_ns + 10 * NS_PER_SECOND;
    unsigned steps = 0;

    for (; world->now_ns < end_ns; steps++) {
        if (beside_io)
            window_admit(&first->real, &(struct qos_request){0}, false, world->now_ns);
        world->now_ns += step_ns;
        world->now_ns +=
            qos_rest_after(&world->pools->real, &step, world->now_ns - step_ns, world->now_ns);
    }
    return steps;
}

TEST(background_work_takes_a_quarter_of_a_pool_that_is_in_use)
{
    const struct qos_capacity capacity = {.rates[ALL][QOS_BYTES] = 100 * MIB};

    world_start(world);
    assert_near(run_background(NS_PER_MS, false), 10000);
    assert_near(run_background(NS_PER_MS, true), 2500);
    qos_pool_configure(&world->pools->real, &capacity, world->now_ns);
    assert_near(run_background(NS_PER_MS, true), 250);
    assert_near(run_background(NS_PER_MS, false), 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_burst_lasts_its_seconds_and_is_earned_back, set_up),
        cmocka_unit_test_setup(reads_do_not_wait_behind_throttled_writes, set_up),
        cmocka_unit_test_setup(weights_hold_under_a_tenants_write_limit_while_it_reads, set_up),
        cmocka_unit_test_setup(a_tenants_limit_spans_its_pools_and_neither_takes_all, set_up),
        cmocka_unit_test_setup(a_pool_that_is_wholly_reserved_starves_nobody, set_up),
        cmocka_unit_test_setup(a_flood_without_bytes_gets_no_more_than_its_weight, set_up),
        cmocka_unit_test_setup(a_change_applies_at_once_whatever_is_owed, set_up),
        cmocka_unit_test_setup(reserved_io_does_not_wait_for_a_large_write, set_up),
        cmocka_unit_test_setup(a_tenant_that_pauses_keeps_only_a_moment_of_its_turns, set_up),
        cmocka_unit_test_setup(background_work_takes_a_quarter_of_a_pool_that_is_in_use, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
