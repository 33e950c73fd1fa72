/* Finds how much IO in flight saturates a pool.
 *
 * Up to some depth, more IO in flight brings more throughput, and beyond it only more latency. That
 * depth differs between disks and between loads, so it is measured all the time. Now and then a
 * probe cuts the windows that are full to a quarter, for a few latencies. How far the latency then
 * falls tells how much of it was queueing. A tenant's IO is compared only with itself, so IO that
 * is answered from a cache or a hole misleads nobody else. */
#include "quota/saturation.h"

#include <math.h>

#define SHORTEST_PROBE_NS (1.0 * NS_PER_MS)
/* What a probe leaves of a window. */
#define PROBED_PART 0.25
/* A probe that takes less than this part out of the pool's queue shows only noise. */
#define LEAST_CUT_PART 0.1
/* Keeps one slow IO in a probe from counting for much. */
#define GREATEST_RATIO 1.2
#define LARGE_ERROR 0.3
#define TOO_LONG_LATENCY_NS (100.0 * NS_PER_MS)

/* The pause between probes, in their own lengths: near the right depth, in doubt, and far off. */
enum {
    LONG_PAUSE = 30,
    MIDDLE_PAUSE = 8,
    SHORT_PAUSE = 2,
};

/* The part of the latency that should remain if nothing queued. Between busy tenants, queueing may
 * double an IO's latency. For the sake of an idle tenant, a busy one gives up little throughput. */
static const double unqueued_parts[] = {[CONTENTION_LOW] = 0.1, [CONTENTION_HIGH] = 0.5};

static double full_size(const struct window_share *share)
{
    return clamp(share->fair_size, share->mean_cost, WINDOW_MAX_IOS * share->mean_cost);
}

static double probed_size(const struct window_share *share)
{
    return MAX(full_size(share) * PROBED_PART, share->mean_cost);
}

/* The depth stays near what the pool really has in flight, which it does not always decide. Returns
 * whether the depth had room to move. */
static bool correct_depth(struct window_pool *pool, double error)
{
    double old = depth_of(pool), real = pool->full_depth;
    double depth = error > 0 ? MIN(old * (1 + error), MAX(old, 2 * real))
                             : MAX(old / (1 - error), MIN(old, real / 2));

    pool->depths[pool->contention] = clamp(depth, SMALL_COST, GREATEST_DEPTH);
    pool->depths[CONTENTION_LOW] = MAX(pool->depths[CONTENTION_LOW], pool->depths[CONTENTION_HIGH]);
    return fabs(depth_of(pool) / old - 1) >= fabs(error) / 2;
}

/* Its last latency has to be that of its present window, and not of an earlier, longer queue. */
static bool can_be_probed(const struct window_share *share)
{
    return RELAXED_LOAD(&share->waiting) && share->full_latency_ns &&
           share->occupancy < 1.25 * full_size(share) + share->mean_cost;
}

/* If no window is full, the depth may be far too great. So the heaviest tenant is probed as if its
 * window were what it has in flight. Returns whether there is such a tenant. */
static bool choose_heaviest(struct window_pool *pool)
{
    struct window_share *heaviest = NULL;
    double most = windows_least_level(pool);

    for_each_user (share, pool) {
        if (share->occupancy > most * weight_of(share) &&
            share->occupancy * PROBED_PART >= share->mean_cost) {
            heaviest = share;
            most = share->occupancy / weight_of(share);
        }
    }
    if (!heaviest || heaviest->occupancy > heaviest->fair_size)
        return false;
    heaviest->fair_size = heaviest->occupancy;
    heaviest->full_latency_ns = heaviest->latency_ns;
    heaviest->is_probed = true;
    return true;
}

static bool choose_probed(struct window_pool *pool)
{
    bool has_any = false;

    for_each_user (share, pool) {
        share->is_probed = can_be_probed(share);
        has_any |= share->is_probed;
    }
    return has_any || choose_heaviest(pool);
}

static void add_up_depths(struct window_pool *pool)
{
    pool->full_depth = pool->probed_depth = 0;
    for_each_user (share, pool) {
        pool->full_depth += share->is_probed ? full_size(share) : share->occupancy;
        pool->probed_depth += share->is_probed ? probed_size(share) : share->occupancy;
    }
}

static void pause_probes(struct window_pool *pool, int pause, int64_t now_ns)
{
    pool->pause = pause;
    pool->probed_ns = now_ns;
}

int64_t probe_begin(struct window_pool *pool, int64_t now_ns)
{
    int64_t length_ns = time_to_measure_ns(pool->latency_ns, SHORTEST_PROBE_NS);

    if (now_ns - pool->probed_ns < pool->pause * length_ns || !choose_probed(pool))
        return 0;
    add_up_depths(pool);
    /* Windows that are too small to probe grow until they can be. */
    if (pool->probed_depth > (1 - LEAST_CUT_PART) * pool->full_depth) {
        correct_depth(pool, LEAST_CUT_PART);
        pause_probes(pool, SHORT_PAUSE, now_ns);
        return 0;
    }
    for_each_user (share, pool) {
        if (share->is_probed)
            window_set_size(pool, share, probed_size(share));
    }
    RELAXED_STORE(&pool->resized_ns, now_ns);
    return length_ns;
}

/* The probed tenants' latency, over what it was before. 0 if none of their IO has ended. */
static double probed_latency_ratio(const struct window_pool *pool)
{
    double sum = 0, weights = 0;

    for_each_user (share, pool) {
        double latency_ns = window_take_sample(share).full_latency_ns;

        if (!share->is_probed || !latency_ns)
            continue;
        sum += full_size(share) * MIN(latency_ns / share->full_latency_ns, GREATEST_RATIO);
        weights += full_size(share);
    }
    return weights ? sum / weights : 0;
}

/* Latency is taken to grow in a line with depth. The probe and the time before it give two points,
 * and the line's value at depth 0 is the latency without queueing. Returns by how much its part is
 * greater than it should be. A small cut gives a noisy line, which counts for less. */
static double probed_error(const struct window_pool *pool)
{
    double ratio = probed_latency_ratio(pool), kept = pool->probed_depth / pool->full_depth;
    double error = ratio - kept - unqueued_parts[pool->contention] * (1 - kept);

    return ratio ? clamp(error / MAX(1 - kept, 0.5), -0.5, 0.5) : 0;
}

/* One large error may be noise. The load or the disk has changed if the last probe found the same,
 * or if the latency is too long for any disk. */
static bool is_confirmed(const struct window_pool *pool, double error)
{
    return (pool->last_error * error > 0 && fabs(pool->last_error) > LARGE_ERROR) ||
           (error < 0 && pool->latency_ns > TOO_LONG_LATENCY_NS);
}

void probe_end(struct window_pool *pool, int64_t now_ns)
{
    double error = probed_error(pool);
    bool is_large = fabs(error) > LARGE_ERROR, is_far = is_large && is_confirmed(pool, error);

    if (is_far && error < 0)
        pool->depths[pool->contention] = MIN(depth_of(pool), pool->full_depth);
    if (correct_depth(pool, is_far ? 1.5 * error : error / 3) && is_large)
        pause_probes(pool, is_far ? SHORT_PAUSE : MIDDLE_PAUSE, now_ns);
    else
        pause_probes(pool, LONG_PAUSE, now_ns);
    pool->last_error = error;
    RELAXED_STORE(&pool->resized_ns, now_ns);
}
