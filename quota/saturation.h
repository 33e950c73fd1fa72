/* Private to the windows: what the files that size them have in common. */
#pragma once

#include "common/units.h"
#include "quota/placement.h"

#define SMALL_COST ((double)WINDOW_OPERATION_COST + QOS_SMALL_IO_BYTES)
#define LARGE_SLICE_BYTES (1.0 * MIB)
#define GREATEST_DEPTH (1.0 * GIB)

#define for_each_user(share, pool) list_for_each (struct window_share, share, &(pool)->users, link)

static inline struct qos_share *share_of(struct window_share *share)
{
    return CONTAINER_OF(share, struct qos_share, window);
}

static inline double weight_of(struct window_share *share)
{
    return share_of(share)->member.weight;
}

static inline double clamp(double value, double least, double most)
{
    return MIN(MAX(value, least), most);
}

static inline double depth_of(const struct window_pool *pool)
{
    return pool->depths[pool->contention];
}

/* Enough time to measure a latency: eight times as long, but at most a second. */
static inline int64_t time_to_measure_ns(double latency_ns, double least_ns)
{
    return clamp(8 * latency_ns, least_ns, NS_PER_SECOND);
}

/* Weights count only where IO queues, so such a tenant competes with itself. */
static inline bool weighs_volumes(struct window_share *share)
{
    return share->weighted_volumes && share_of(share)->volumes.count > 1;
}

/* What a share's IO has done since its last sample. */
struct window_sample {
    double count, cost;
    double in_flight_ns, waiting_ns; /* cost times time */
    double full_latency_ns;
};

/* window.c */
struct window_sample window_take_sample(struct window_share *share);

/* window_sizes.c */
void windows_divide(struct window_pool *pool);
void window_set_size(const struct window_pool *pool, struct window_share *share, double size);
void window_remove(struct window_share *share);

/* The least window, for each unit of weight, that does any tenant good. */
double windows_least_level(const struct window_pool *pool);

/* saturation.c. A probe begins just after the shares have been measured. This returns how long it
 * is to last, or 0 if none has begun. */
int64_t probe_begin(struct window_pool *pool, int64_t now_ns);
void probe_end(struct window_pool *pool, int64_t now_ns);
