#include "tests/unit/world.h"

#include <string.h>

#include "tests/unit/unit.h"

enum {
    MOST_LATENESS_NS = 300 * 1000
};

struct world *world_new(uint64_t seed)
{
    static struct world world;

    for_each_tenant (tenant, &world) {
        for_each_volume (volume, tenant)
            world_remove_volume(&world, volume);
    }
    memset(&world, 0, sizeof(world));
    for (unsigned i = 0; i < WORLD_POOLS; i++)
        qos_pool_init(&world.pools[i].real);
    world.dice = seed;
    world.now_ns = world_roll(&world, 1, 1000) * NS_PER_SECOND;
    return &world;
}

/* SplitMix64 */
uint64_t world_roll(struct world *world, uint64_t least, uint64_t most)
{
    uint64_t bits = world->dice += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return least + (bits ^ bits >> 31) % (most - least + 1);
}

static bool sees(unsigned scope, enum qos_lane lane)
{
    return scope == lane || scope == QOS_ALL_LANES;
}

double world_cost(const struct world *world, const struct world_volume *volume, enum qos_lane lane)
{
    double most = 0;

    qos_for_each_meter (scope, unit) {
        double rate = world->pools[volume->pool].capacity.rates[scope][unit];
        if (rate && sees(scope, lane))
            most = MAX(most, (unit == QOS_BYTES ? MAX(volume->bytes, 4096) : 1) / rate);
    }
    return most;
}

static void advance(struct lead *lead, double amount, double rate, int64_t now_ns)
{
    lead->now = MAX(lead->now - rate * (now_ns - lead->at_ns) / NS_PER_SECOND, 0) + amount;
    lead->most = MAX(lead->most, lead->now);
    lead->at_ns = now_ns;
}

static void measure(struct gauge *gauge, const struct qos_request *request, int64_t now_ns)
{
    qos_for_each_meter (scope, unit) {
        const struct qos_meter *meter = &gauge->qos.meters[scope][unit];
        double amount = unit == QOS_BYTES ? request->bytes : 1;
        if (!sees(scope, request->lane))
            continue;
        gauge->served[scope][unit] += amount;
        advance(&gauge->over_limit[scope][unit], amount, meter->limit, now_ns);
        advance(&gauge->over_burst[scope][unit], amount, meter->burst, now_ns);
    }
}

static void complete(struct world *world, struct world_request *request)
{
    struct world_volume *volume = request->volume;

    measure(&volume->gauge, &request->real, world->now_ns);
    measure(&volume->tenant->gauge, &request->real, world->now_ns);
    advance(&world->pools[volume->pool].over_time, world_cost(world, volume, request->real.lane), 1,
            world->now_ns);
}

static void submit(struct world *world, struct world_request *request)
{
    while (qos_admit(&request->volume->real, &request->real, world->now_ns))
        complete(world, request);
    qos_enqueue(&request->volume->real, &request->real, world->now_ns);
}

void world_add_volume(struct world *world, struct world_volume *volume)
{
    assert_int_equal(qos_volume_add(&volume->real, &world->pools[volume->pool].real,
                                    &volume->tenant->real, world->now_ns),
                     0);
    qos_volume_configure(&volume->real, &volume->gauge.qos, world->now_ns);
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        for (unsigned i = 0; i < volume->depths[lane]; i++) {
            volume->requests[lane][i] =
                (struct world_request){{.lane = lane, .bytes = volume->bytes}, volume};
            submit(world, &volume->requests[lane][i]);
        }
    }
}

void world_remove_volume(struct world *world, struct world_volume *volume)
{
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        for (unsigned i = 0; i < volume->depths[lane]; i++)
            qos_withdraw(&volume->real, &volume->requests[lane][i].real, world->now_ns);
    }
    qos_volume_remove(&volume->real, world->now_ns);
}

void world_start(struct world *world)
{
    for (unsigned i = 0; i < WORLD_POOLS; i++)
        qos_pool_configure(&world->pools[i].real, &world->pools[i].capacity, world->now_ns);
    for_each_tenant (tenant, world) {
        qos_tenant_init(&tenant->real);
        qos_tenant_configure(&tenant->real, &tenant->gauge.qos, world->now_ns);
        for_each_volume (volume, tenant) {
            volume->tenant = tenant;
            world_add_volume(world, volume);
        }
    }
}

static int64_t serve_pool(struct world *world, struct qos_pool *pool)
{
    struct qos_request *next;
    int64_t again_ns;

    while ((next = qos_next(pool, world->now_ns, &again_ns))) {
        struct world_request *request = CONTAINER_OF(next, struct world_request, real);
        complete(world, request);
        submit(world, request);
    }
    assert_true(again_ns > world->now_ns);
    return again_ns;
}

void world_run(struct world *world, double seconds)
{
    int64_t end_ns = world->now_ns + (int64_t)(seconds * NS_PER_SECOND);

    for_each_tenant (tenant, world) {
        memset(tenant->gauge.served, 0, sizeof(tenant->gauge.served));
        for_each_volume (volume, tenant)
            memset(volume->gauge.served, 0, sizeof(volume->gauge.served));
    }
    while (world->now_ns < end_ns) {
        int64_t next_ns = end_ns;
        for (unsigned i = 0; i < WORLD_POOLS; i++) {
            int64_t again_ns = serve_pool(world, &world->pools[i].real);
            next_ns = MIN(next_ns, again_ns);
        }
        world->now_ns = next_ns + world_roll(world, 0, MOST_LATENESS_NS);
    }
}
