/* Divides a pool's depth into its tenants' windows. */
#include "quota/saturation.h"

#define SMALL_SLICE_BYTES (128.0 * KIB)
#define SLOW_LATENCY_NS (2.0 * NS_PER_MS)
#define HEAVY_ALLOWANCE 0.35
#define GREATEST_ALLOWANCE (6 * SMALL_COST)

enum {
    DIVIDING_ROUNDS = 8,
    SLICES_IN_A_WINDOW = 8,
};

/* A request's slices run one after another, which slows a tenant that has few requests at once. */
static const double unqueued_slice_bytes[] = {
    [CONTENTION_LOW] = 32.0 * MIB, [CONTENTION_HIGH] = LARGE_SLICE_BYTES};

static bool wants_more(struct window_share *share, double level)
{
    return share->demand > level * weight_of(share);
}

/* The window for each unit of weight. What light tenants leave of the depth goes to the others. */
static double fill_to_depth(const struct window_pool *pool)
{
    double level = 0;

    for (int round = 0; round < DIVIDING_ROUNDS; round++) {
        double left = depth_of(pool), weights = 0;

        for_each_user (share, pool) {
            left -= wants_more(share, level) ? 0 : share->demand;
            weights += wants_more(share, level) ? weight_of(share) : 0;
        }
        if (!weights || left / weights <= level)
            break;
        level = left / weights;
    }
    return level;
}

/* Windows smaller than the lightest tenant's demand would cost throughput and help nobody. Most
 * disks gain throughput only gradually with depth, so the others may have a little more than it. */
double windows_least_level(const struct window_pool *pool)
{
    double least = GREATEST_DEPTH, weights = 0;

    for_each_user (share, pool) {
        least = MIN(least, weighs_volumes(share) ? 0 : share->demand / weight_of(share));
        weights += weight_of(share);
    }
    return least + MIN(HEAVY_ALLOWANCE * least, GREATEST_ALLOWANCE / weights);
}

/* A window lets in whole IOs until it is full, which rounds it up. Taking off a part of one IO, and
 * another part each time, makes it right on average. */
void window_set_size(const struct window_pool *pool, struct window_share *share, double size)
{
    RELAXED_STORE(&share->size, MAX((int64_t)(size - pool->rounding * share->mean_cost), 1));
}

void window_remove(struct window_share *share)
{
    RELAXED_STORE(&share->size, INT64_MAX);
    share->slice_bytes = GIB;
}

static uint32_t slice_of(double bytes, double least)
{
    return (uint32_t)clamp(bytes, least, GIB) & -(uint32_t)(64 * KIB);
}

/* On a slow disk, such as one that seeks, a small slice costs more than it saves the others. */
static double smallest_slice_bytes(const struct window_pool *pool)
{
    return clamp(SMALL_SLICE_BYTES * pool->latency_ns / SLOW_LATENCY_NS, SMALL_SLICE_BYTES,
                 LARGE_SLICE_BYTES);
}

/* A light tenant may burst to the pool's whole depth, until it is measured again. */
void windows_divide(struct window_pool *pool)
{
    const double golden_ratio = 0.618034;
    double level = MAX(fill_to_depth(pool), windows_least_level(pool));

    pool->rounding += golden_ratio - (pool->rounding + golden_ratio >= 1);
    for_each_user (share, pool) {
        double fair = MIN(level * weight_of(share), GREATEST_DEPTH);

        share->fair_size = wants_more(share, level) ? fair : MAX(2 * fair, depth_of(pool));
        share->slice_bytes =
            slice_of(share->fair_size / SLICES_IN_A_WINDOW, smallest_slice_bytes(pool));
        window_set_size(pool, share, share->fair_size);
    }
    RELAXED_STORE(&pool->largest_bytes,
                  slice_of(depth_of(pool), unqueued_slice_bytes[pool->contention]));
}
