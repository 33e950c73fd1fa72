/* The scheduler's laws, on random hierarchies and loads. A failure names its seed. */
#include <math.h>

#include "common/units.h"
#include "tests/unit/unit.h"
#include "tests/unit/world.h"

enum {
    SEEDS = 150,
    SECONDS = 10,
};

#define SLACK_SECONDS 0.05
#define ALL QOS_ALL_LANES

static unsigned seed;

#define expect_between(least, value, most)                                                         \
    do {                                                                                           \
        if ((value) < (least) || (value) > (most))                                                 \
            fail_msg("seed %u: %s is %g, not from %g to %g", seed, #value, (double)(value),        \
                     (double)(least), (double)(most));                                             \
    } while (0)

static bool chance(struct world *world, unsigned one_in)
{
    return world_roll(world, 1, one_in) == 1;
}

static void roll_load(struct world *world, struct world_volume *volume)
{
    unsigned lanes = world_roll(world, 1, 3);

    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        volume->depths[lane] = lanes & 1U << lane ? world_roll(world, 2, WORLD_DEPTH) : 0;
    volume->bytes = 4096 << world_roll(world, 0, 5);
}

/* One pool is used, and only weights are set. */
static struct world *roll_hierarchy(void)
{
    struct world *world = world_new(seed);

    for (unsigned i = 0; i < WORLD_POOLS; i++) {
        world->pools[i].capacity.rates[ALL][QOS_OPERATIONS] = world_roll(world, 2000, 4000);
        world->pools[i].capacity.rates[ALL][QOS_BYTES] = world_roll(world, 100, 200) * MIB;
    }
    world->tenant_count = world_roll(world, 1, WORLD_TENANTS);
    for_each_tenant (tenant, world) {
        tenant->gauge.qos.weight = world_roll(world, 1, 4);
        tenant->volume_count = world_roll(world, 1, WORLD_VOLUMES);
        for_each_volume (volume, tenant) {
            volume->gauge.qos.weight = world_roll(world, 1, 4);
            roll_load(world, volume);
        }
    }
    return world;
}

static void roll_limits(struct world *world, struct qos *qos)
{
    qos_for_each_meter (scope, unit) {
        struct qos_meter *meter = &qos->meters[scope][unit];
        if (!chance(world, 4))
            continue;
        meter->limit = world_roll(world, 100, 1500) * (unit == QOS_BYTES ? 64 * KIB : 1);
        meter->burst = chance(world, 2) ? meter->limit * world_roll(world, 2, 5) : 0;
        meter->burst_seconds = meter->burst ? world_roll(world, 1, 3) : 0;
    }
}

/* Every kind of setting at once, over two pools. */
static struct world *roll_anything(void)
{
    struct world *world = roll_hierarchy();

    world->pools[1].capacity.rates[QOS_WRITE][QOS_OPERATIONS] = 1500;
    for_each_tenant (tenant, world) {
        roll_limits(world, &tenant->gauge.qos);
        tenant->gauge.qos.meters[ALL][QOS_OPERATIONS].reservation = chance(world, 2) ? 80 : 0;
        for_each_volume (volume, tenant) {
            roll_limits(world, &volume->gauge.qos);
            volume->gauge.qos.meters[ALL][QOS_OPERATIONS].reservation = chance(world, 3) ? 10 : 0;
            volume->pool = world_roll(world, 0, WORLD_POOLS - 1);
        }
    }
    return world;
}

/* `requests` may pass on credit: one that did not wait, and one in each pool that did. */
static void expect_within_limits(const struct gauge *gauge, unsigned requests, uint32_t bytes)
{
    qos_for_each_meter (scope, unit) {
        const struct qos_meter *meter = &gauge->qos.meters[scope][unit];
        double grace = requests * (unit == QOS_BYTES ? bytes : 1) + 1e-3;
        double credit = meter->burst ? (meter->burst - meter->limit) * meter->burst_seconds : 0;

        if (meter->limit)
            expect_between(0, gauge->over_limit[scope][unit].most,
                           credit + meter->limit * SLACK_SECONDS + grace);
        if (meter->burst)
            expect_between(0, gauge->over_burst[scope][unit].most,
                           meter->burst * SLACK_SECONDS + grace);
    }
}

TEST(nothing_passes_a_limit_and_its_burst_over_any_period)
{
    for (seed = 1; seed <= SEEDS; seed++) {
        struct world *world = roll_anything();
        world_start(world);
        world_run(world, SECONDS);
        for_each_tenant (tenant, world) {
            expect_within_limits(&tenant->gauge, WORLD_POOLS + 1, 128 * KIB);
            for_each_volume (volume, tenant)
                expect_within_limits(&volume->gauge, 2, volume->bytes);
        }
        for (unsigned i = 0; i < WORLD_POOLS; i++)
            expect_between(0, world->pools[i].over_time.most, 2 * SLACK_SECONDS + 0.01 * SECONDS);
    }
}

static void expect_progress(const struct world *world)
{
    for (const struct world_tenant *tenant = world->tenants;
         tenant < world->tenants + world->tenant_count; tenant++) {
        for (unsigned i = 0; i < tenant->volume_count * QOS_LANE_COUNT; i++) {
            const struct world_volume *volume = &tenant->volumes[i / QOS_LANE_COUNT];
            if (volume->depths[i % QOS_LANE_COUNT])
                expect_between(1, volume->gauge.served[i % QOS_LANE_COUNT][QOS_OPERATIONS],
                               INFINITY);
        }
    }
}

static void change_something(struct world *world)
{
    struct world_tenant *tenant = &world->tenants[world_roll(world, 0, world->tenant_count - 1)];
    struct world_volume *volume = &tenant->volumes[world_roll(world, 0, tenant->volume_count - 1)];

    roll_limits(world, &tenant->gauge.qos);
    qos_tenant_configure(&tenant->real, &tenant->gauge.qos, world->now_ns);
    world_remove_volume(world, volume);
    roll_load(world, volume);
    volume->pool = world_roll(world, 0, WORLD_POOLS - 1);
    world_add_volume(world, volume);
}

TEST(nothing_starves_while_volumes_and_settings_come_and_go)
{
    for (seed = 1; seed <= SEEDS; seed++) {
        struct world *world = roll_anything();
        world_start(world);
        for (int change = 0; change < 5; change++) {
            world_run(world, 0.5);
            change_something(world);
        }
        world_run(world, 2);
        world_run(world, 5);
        expect_progress(world);
    }
}

/* Takes up to `left` thousandths of the pool. A reservation of operations is for small IO, and one
 * of bytes for large IO. */
static void reserve(struct world *world, struct qos *qos, enum qos_unit unit, unsigned *left)
{
    unsigned part = world_roll(world, 0, *left);

    *left -= part;
    qos->meters[ALL][unit].reservation = world->pools[0].capacity.rates[ALL][unit] * part / 1000;
}

static void roll_reservations(struct world *world, struct world_tenant *tenant, unsigned *left)
{
    enum qos_unit unit = world_roll(world, 0, 1);
    uint32_t bytes = unit == QOS_BYTES ? MIB : 4096;
    bool is_own = chance(world, 2);
    uint64_t sum = 0;

    if (is_own)
        reserve(world, &tenant->gauge.qos, unit, left);
    for_each_volume (volume, tenant) {
        if (chance(world, is_own ? 4 : 2))
            reserve(world, &volume->gauge.qos, unit, left);
        if (chance(world, 3))
            volume->depths[volume->depths[QOS_READ] ? QOS_READ : QOS_WRITE] = 1;
        if (is_own || qos_has_reservation(&volume->gauge.qos))
            volume->bytes = bytes;
        sum += qos_reservation(&volume->gauge.qos, unit);
    }
    sum = MAX(sum, qos_reservation(&tenant->gauge.qos, unit));
    if (chance(world, 2))
        tenant->gauge.qos.meters[ALL][unit].limit = sum * world_roll(world, 100, 150) / 100;
}

static void expect_reservation(const struct gauge *gauge)
{
    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++) {
        double due = qos_reservation(&gauge->qos, unit) * SECONDS;
        expect_between(0.97 * due - (unit == QOS_BYTES ? 2 * MIB : 2), gauge->served[ALL][unit],
                       INFINITY);
    }
}

TEST(nothing_falls_below_its_reservation_beside_heavy_floods)
{
    for (seed = 1; seed <= SEEDS; seed++) {
        struct world *world = roll_hierarchy();
        unsigned left = 1000;
        for_each_tenant (tenant, world) {
            if (!chance(world, 3)) {
                roll_reservations(world, tenant, &left);
                continue;
            }
            tenant->gauge.qos.weight = QOS_MAX_WEIGHT;
            tenant->volumes[0].bytes = MIB << world_roll(world, 0, 5);
        }
        world_start(world);
        world_run(world, 1);
        world_run(world, SECONDS);
        for_each_tenant (tenant, world) {
            expect_reservation(&tenant->gauge);
            for_each_volume (volume, tenant)
                expect_reservation(&volume->gauge);
        }
    }
}

struct claim {
    double weight, least, most, gets;
};

/* Each claim gets its minimum, and then all rise by weight until the total is used up. */
static void fill(struct claim *claims, unsigned count, double total)
{
    double low = 0, high = 2;

    for (int step = 0; step < 60; step++) {
        double level = (low + high) / 2, sum = 0;
        for (struct claim *claim = claims; claim < claims + count; claim++) {
            claim->gets = fmin(claim->most, claim->least + level * claim->weight);
            sum += claim->gets;
        }
        *(sum < total ? &low : &high) = level;
    }
}

/* In parts of the pool. */
static struct claim claim_of(const struct qos *qos, double cost)
{
    const struct qos_meter *meter = &qos->meters[ALL][QOS_OPERATIONS];

    return (struct claim){qos->weight, meter->reservation * cost,
                          meter->limit ? meter->limit * cost : INFINITY, 0};
}

static void expect_share(const struct gauge *gauge, const struct claim *claim, double cost)
{
    double share = gauge->served[ALL][QOS_OPERATIONS] * cost / SECONDS;

    expect_between(claim->gets * 0.98 - 0.002, share, claim->gets * 1.02 + 0.002);
}

static void expect_fair_shares(struct world *world)
{
    struct claim tenants[WORLD_TENANTS], volumes[WORLD_TENANTS][WORLD_VOLUMES];

    for (unsigned t = 0; t < world->tenant_count; t++) {
        const struct world_tenant *tenant = &world->tenants[t];
        double cost = world_cost(world, tenant->volumes, QOS_READ), least = 0, most = 0;
        for (unsigned v = 0; v < tenant->volume_count; v++) {
            volumes[t][v] = claim_of(&tenant->volumes[v].gauge.qos, cost);
            least += volumes[t][v].least;
            most += volumes[t][v].most;
        }
        tenants[t] = claim_of(&tenant->gauge.qos, cost);
        tenants[t].least = fmax(tenants[t].least, least);
        tenants[t].most = fmin(tenants[t].most, most);
    }
    fill(tenants, world->tenant_count, 1);
    for (unsigned t = 0; t < world->tenant_count; t++) {
        const struct world_tenant *tenant = &world->tenants[t];
        double cost = world_cost(world, tenant->volumes, QOS_READ);
        expect_share(&tenant->gauge, &tenants[t], cost);
        fill(volumes[t], tenant->volume_count, tenants[t].gets);
        for (unsigned v = 0; v < tenant->volume_count; v++)
            expect_share(&tenant->volumes[v].gauge, &volumes[t][v], cost);
    }
}

static void roll_rates(struct world *world, struct qos *qos, uint64_t most_reserved, bool is_small)
{
    struct qos_meter *meter = &qos->meters[ALL][QOS_OPERATIONS];

    meter->reservation = is_small && chance(world, 2) ? world_roll(world, 1, most_reserved) : 0;
    meter->limit = chance(world, 3) ? 4 * most_reserved + world_roll(world, 0, 800) : 0;
}

/* This also shows that no capacity is left unused while anyone may use it. */
TEST(spare_capacity_is_split_by_weight)
{
    for (seed = 1; seed <= SEEDS; seed++) {
        struct world *world = roll_hierarchy();
        for_each_tenant (tenant, world) {
            bool is_small = tenant->volumes[0].bytes <= 16 * KIB;
            roll_rates(world, &tenant->gauge.qos, 200, is_small);
            for_each_volume (volume, tenant) {
                volume->bytes = tenant->volumes[0].bytes;
                roll_rates(world, &volume->gauge.qos, 40, is_small);
            }
        }
        world_start(world);
        world_run(world, 3);
        world_run(world, SECONDS);
        expect_fair_shares(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_passes_a_limit_and_its_burst_over_any_period),
        cmocka_unit_test(nothing_starves_while_volumes_and_settings_come_and_go),
        cmocka_unit_test(nothing_falls_below_its_reservation_beside_heavy_floods),
        cmocka_unit_test(spare_capacity_is_split_by_weight),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
