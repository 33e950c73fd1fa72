/* Pools, tenants and volumes around the scheduler, on a simulated clock. Each volume keeps a number
 * of requests outstanding, and the disks answer at once. */
#pragma once

#include "quota/scheduler.h"

enum {
    WORLD_POOLS = 2,
    WORLD_TENANTS = 5,
    WORLD_VOLUMES = 4, /* of each tenant */
    WORLD_DEPTH = 8,
};

/* The IO that has passed, and the most by which it has ever been ahead of each limit and burst
 * rate. */
struct gauge {
    struct qos qos;
    double served[QOS_SCOPE_COUNT][QOS_UNIT_COUNT];
    struct lead {
        double now, most;
        int64_t at_ns;
    } over_limit[QOS_SCOPE_COUNT][QOS_UNIT_COUNT], over_burst[QOS_SCOPE_COUNT][QOS_UNIT_COUNT];
};

struct world_volume {
    struct gauge gauge;
    unsigned pool, depths[QOS_LANE_COUNT];
    uint32_t bytes;

    struct world_tenant *tenant;
    struct qos_volume real;
    struct world_request {
        struct qos_request real;
        struct world_volume *volume;
    } requests[QOS_LANE_COUNT][WORLD_DEPTH];
};

struct world_tenant {
    struct gauge gauge;
    unsigned volume_count;
    struct world_volume volumes[WORLD_VOLUMES];
    struct qos_tenant real;
};

struct world {
    uint64_t dice;
    int64_t now_ns;
    unsigned tenant_count;
    struct world_tenant tenants[WORLD_TENANTS];
    struct world_pool {
        struct qos_capacity capacity;
        struct lead over_time; /* in seconds */
        struct qos_pool real;
    } pools[WORLD_POOLS];
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_tenant(tenant, world)                                                             \
    for (struct world_tenant *tenant = (world)->tenants;                                           \
         tenant < (world)->tenants + (world)->tenant_count; tenant++)
#define for_each_volume(volume, tenant)                                                            \
    for (struct world_volume *volume = (tenant)->volumes;                                          \
         volume < (tenant)->volumes + (tenant)->volume_count; volume++)
// NOLINTEND(bugprone-macro-parentheses)

/* Ends the last world, and gives an empty one. */
struct world *world_new(uint64_t seed);

uint64_t world_roll(struct world *world, uint64_t least, uint64_t most);

/* The seconds of its pool that one of the volume's requests takes. */
double world_cost(const struct world *world, const struct world_volume *volume, enum qos_lane lane);

/* Once the test has filled in the settings and the loads. */
void world_start(struct world *world);

/* Starts the counts anew. */
void world_run(struct world *world, double seconds);

void world_add_volume(struct world *world, struct world_volume *volume);
void world_remove_volume(struct world *world, struct world_volume *volume);
