#include "api/http/request_stats.h"

#include "common/clock.h"

#define ROUTE_LABELS "method=\"%s\",route=\"%s\""

/* The last status stands for any that is not listed. */
static const unsigned statuses[STATS_STATUSES] = {200, 201, 202, 204, 400, 401, 403, 404,
                                                  409, 412, 422, 429, 503, 507, 500};
static const unsigned bounds_ms[STATS_BUCKETS - 1] = {1,   5,    10,   25,    50,   100,
                                                      250, 1000, 2500, 10000, 30000};

void request_stats_count(struct request_stats *stats, size_t route, unsigned status,
                         uint64_t duration_ns)
{
    struct route_stats *counts = &stats->routes[route];
    size_t slot = 0, bucket = 0;

    while (slot < STATS_STATUSES - 1 && statuses[slot] != status)
        slot++;
    while (bucket < STATS_BUCKETS - 1 && duration_ns > bounds_ms[bucket] * NS_PER_MS)
        bucket++;
    counts->by_status[slot]++;
    counts->by_duration[bucket]++;
    counts->duration_ns += duration_ns;
}

/* Failures are shown from 0, because rate() misses what a series has counted when it appears. */
static void expose_statuses(struct route_stats *counts, const struct route *route,
                            struct exposition *to)
{
    for (size_t i = 0; i < STATS_STATUSES; i++) {
        uint64_t count = counts->by_status[i];
        if (count || statuses[i] >= 500)
            expose(to, "berth_api_requests_total", count, ROUTE_LABELS ",status=\"%u\"",
                   route->method, route->pattern, statuses[i]);
    }
}

static void expose_durations(struct route_stats *counts, const struct route *route,
                             struct exposition *to)
{
    uint64_t count = 0;

    for (size_t i = 0; i < STATS_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i < ARRAY_COUNT(bounds_ms))
            snprintf(bound, sizeof(bound), "%g", bounds_ms[i] / 1000.0);
        count += counts->by_duration[i];
        expose(to, "berth_api_request_duration_seconds_bucket", count, ROUTE_LABELS ",le=\"%s\"",
               route->method, route->pattern, bound);
    }
    expose(to, "berth_api_request_duration_seconds_sum",
           (double)counts->duration_ns / NS_PER_SECOND, ROUTE_LABELS, route->method,
           route->pattern);
    expose(to, "berth_api_request_duration_seconds_count", count, ROUTE_LABELS, route->method,
           route->pattern);
}

void request_stats_expose(struct request_stats *stats, const struct route *routes,
                          struct exposition *exposition)
{
    for (size_t i = 0; routes[i].method; i++) {
        expose_statuses(&stats->routes[i], &routes[i], exposition);
        if (stats->routes[i].duration_ns)
            expose_durations(&stats->routes[i], &routes[i], exposition);
    }
}
