/* How a pool without a capacity is shared, on several kinds of simulated disk. */
#include "common/units.h"
#include "tests/unit/queueing.h"
#include "tests/unit/unit.h"

#define HOLES .bytes = 128 * KIB, .pause_us = 200, .reads_holes = true
#define SMALL .bytes = 4096, .pause_us = 20

static const struct disk_model nvme = {"NVMe", 32, 30, 8000, 40};
static const struct disk_model sata = {"SATA SSD", 1, 8, 2000, 90};
static const struct disk_model spindle = {"hard disk", 1, 6000, 6000, 0};
static const struct disk_model array = {"array of hard disks", 8, 6000, 6000, 0};
static const struct disk_model cluster = {"cluster", 64, 400, 20000, 1000};
static const struct disk_model *const disks[] = {&nvme, &sata, &spindle, &array, &cluster};

#define assert_between(value, least, most) check(#value, value, least, most)
#define assert_near(value, expected) assert_between((value) / (expected), 0.95, 1.05)

static const struct disk_model *disk;
/* The first is the neighbour, whose tenant is 0. */
static struct client clients[101];
static struct client *const neighbour = clients, *const flood = clients + 1;

static void check(const char *name, double value, double least, double most)
{
    if (!(value >= least && value <= most))
        fail_msg("%s: %s is %.3f, and not from %.3f to %.3f", disk->name, name, value, least, most);
}

/* Long enough for some thousand IOs at depth 1. */
static void run_a_while(void)
{
    queueing_run(MAX((disk->operation_us + disk->delay_us) / 200, 0.5));
}

static void settle(void)
{
    for (int i = 0; i < 3; i++)
        run_a_while();
}

static void simulate(size_t count)
{
    queueing_start(disk, clients, count);
    settle();
}

static struct client alone(struct client client)
{
    *neighbour = client;
    simulate(1);
    return *neighbour;
}

static double flood_share(size_t volumes)
{
    double sum = 0;

    for (size_t i = 0; i < volumes; i++)
        sum += flood[i].disk_share;
    return sum;
}

static void flood_with(size_t volumes)
{
    for (size_t i = 0; i < volumes; i++)
        flood[i] = (struct client){1, 128, SMALL};
    simulate(1 + volumes);
}

TEST(a_lone_tenant_has_no_window)
{
    disk = &sata;
    assert_int_equal(alone((struct client){0, 500, .bytes = 4096}).most_in_flight, 500);
    disk = &cluster;
    assert_int_equal(alone((struct client){0, 1024, .bytes = 4096}).most_in_flight, 1024);
    assert_int_equal(alone((struct client){0, 2000, .bytes = 4096}).most_in_flight, 1024);
}

TEST(a_neighbour_keeps_half_its_rate_beside_any_flood)
{
    for (size_t i = 0; i < ARRAY_COUNT(disks); i++) {
        disk = disks[i];
        for (unsigned depth = 1; depth <= 8; depth *= 8) {
            const struct client quiet = alone((struct client){0, depth, SMALL});

            for (size_t volumes = 1; volumes <= 8; volumes *= 8) {
                flood_with(volumes);
                assert_between(neighbour->iops / quiet.iops, 0.4, 1);
                assert_between(neighbour->p99_us / quiet.p99_us, 1, 6);
            }
        }
    }
}

TEST(a_saturated_disk_is_shared_equally_and_stays_busy)
{
    for (size_t i = 0; i < 2; i++) {
        disk = i ? &sata : &spindle;
        *neighbour = (struct client){0, 8, SMALL};
        flood_with(8);
        assert_between(neighbour->disk_share, 0.4, 0.6);
        assert_between(neighbour->disk_share + flood_share(8), 0.97, 1.01);
    }
}

TEST(a_flood_keeps_most_of_a_disk_that_its_neighbour_hardly_needs)
{
    for (size_t i = 0; i < 3; i++) {
        disk = (const struct disk_model *[]){&nvme, &sata, &cluster}[i];
        double iops = alone((struct client){0, 128, SMALL}).iops;

        *neighbour = (struct client){0, 1, SMALL};
        flood_with(1);
        assert_between(flood->iops / iops, 0.75, 1.02);
        neighbour->pause_us = 1e6;
        flood_with(1);
        assert_between(flood->iops / iops, 0.9, 1.02);
    }
}

TEST(large_requests_pass_in_slices)
{
    disk = &sata;
    const struct client quiet = alone((struct client){0, 8, SMALL});

    *flood = (struct client){1, 8, .bytes = 32 * MIB};
    simulate(2);
    settle();
    assert_between(neighbour->iops / quiet.iops, 0.2, 1);
    assert_between(neighbour->p99_us, 0, 2000); /* a whole request takes 64,000 */
    assert_between(flood->disk_share, 0.4, 1);
}

TEST(tenants_share_by_weight)
{
    for (size_t i = 0; i < 3; i++) {
        disk = (const struct disk_model *[]){&nvme, &sata, &array}[i];
        for (unsigned tenant = 0; tenant < 3; tenant++)
            clients[tenant] = (struct client){tenant, 128, SMALL};
        queueing_start(disk, clients, 3);
        queueing_set_weight(1, 2);
        queueing_set_weight(2, 4);
        settle();
        double sum = clients[0].iops + clients[1].iops + clients[2].iops;
        for (unsigned tenant = 0; tenant < 3; tenant++)
            assert_near(clients[tenant].iops / sum, (1 << tenant) / 7.0);
    }
}

TEST(the_volumes_of_a_lone_tenant_share_by_weight)
{
    disk = &sata;
    for (unsigned i = 0; i < 3; i++)
        clients[i] = (struct client){0, 128, .weight = 1 << i, SMALL};
    simulate(3);
    assert_near(clients[1].iops / clients[0].iops, 2);
    assert_near(clients[2].iops / clients[0].iops, 4);
}

TEST(a_flood_among_a_hundred_tenants_gets_little_more_than_each)
{
    for (size_t i = 0; i < 2; i++) {
        disk = i ? &sata : &nvme;
        for (unsigned tenant = 0; tenant <= 100; tenant++)
            clients[tenant] = (struct client){tenant, tenant ? 4 : 1024, SMALL};
        simulate(101);
        assert_between(clients[0].disk_share, 0.005, 0.05);
    }
}

TEST(a_neighbour_that_reads_holes_slows_nobody)
{
    for (size_t i = 0; i < ARRAY_COUNT(disks); i++) {
        disk = disks[i];
        *neighbour = (struct client){0, 1, SMALL};
        flood_with(1);
        double iops = flood->iops;

        *neighbour = (struct client){0, 1, HOLES};
        flood_with(1);
        assert_between(flood->iops / iops, 0.85, 3);
    }
}

TEST(reading_holes_gains_a_flood_nothing)
{
    disk = &spindle;
    *neighbour = (struct client){0, 8, SMALL};
    for (unsigned tenant = 1; tenant <= 2; tenant++) {
        for (size_t i = 0; i < 8; i++)
            flood[i] = (struct client){1, 128, SMALL};
        flood[8] = (struct client){tenant, 1, HOLES};
        simulate(10);
        assert_between(neighbour->disk_share, 0.35, 0.75);
    }
}

TEST(the_windows_follow_a_disk_that_changes)
{
    disk = &sata;
    *neighbour = (struct client){0, 1, SMALL};
    flood_with(1);
    assert_between(flood->most_in_flight, 4, 24);
    queueing_change_disk(disk = &cluster);
    settle();
    assert_between(flood->most_in_flight, 100, 128);
    queueing_change_disk(disk = &sata);
    settle();
    assert_between(flood->most_in_flight, 4, 24);
}

TEST(the_window_goes_when_the_neighbour_has_gone)
{
    disk = &sata;
    *neighbour = (struct client){0, 8, SMALL};
    flood_with(1);
    neighbour->depth = 0;
    queueing_run(11);
    run_a_while();
    assert_between(flood->most_in_flight, 120, 128);
}

TEST(a_stalled_volume_holds_up_neither_its_tenant_nor_others)
{
    disk = &sata;
    *neighbour = (struct client){0, 8, SMALL};
    flood[0] = (struct client){1, 8, SMALL};
    flood[1] = (struct client){1, 4096, SMALL, .is_stalled = true};
    simulate(3);
    assert_between(neighbour->disk_share, 0.4, 0.6);
    assert_between(flood->disk_share, 0.4, 0.6);
}

TEST(a_tenants_stalled_io_is_bounded)
{
    disk = &sata;
    for (size_t i = 0; i < 16; i++)
        clients[i] = (struct client){0, 500, SMALL, .is_stalled = true};
    queueing_start(disk, clients, 1);
    clients->depth = 4096;
    queueing_run(5);
    assert_int_equal(queueing_most_in_flight(), 1024);

    clients->depth = 500;
    queueing_start(disk, clients, 16);
    queueing_run(5);
    assert_in_range(queueing_most_in_flight(), 1024, 256 + WINDOW_MAX_IOS_WITH_STALLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_tenant_has_no_window),
        cmocka_unit_test(a_neighbour_keeps_half_its_rate_beside_any_flood),
        cmocka_unit_test(a_saturated_disk_is_shared_equally_and_stays_busy),
        cmocka_unit_test(a_flood_keeps_most_of_a_disk_that_its_neighbour_hardly_needs),
        cmocka_unit_test(large_requests_pass_in_slices),
        cmocka_unit_test(tenants_share_by_weight),
        cmocka_unit_test(the_volumes_of_a_lone_tenant_share_by_weight),
        cmocka_unit_test(a_flood_among_a_hundred_tenants_gets_little_more_than_each),
        cmocka_unit_test(a_neighbour_that_reads_holes_slows_nobody),
        cmocka_unit_test(reading_holes_gains_a_flood_nothing),
        cmocka_unit_test(the_windows_follow_a_disk_that_changes),
        cmocka_unit_test(the_window_goes_when_the_neighbour_has_gone),
        cmocka_unit_test(a_stalled_volume_holds_up_neither_its_tenant_nor_others),
        cmocka_unit_test(a_tenants_stalled_io_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
