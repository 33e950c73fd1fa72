/* The count and the duration of the API's own requests. Any thread may use them. */
#pragma once

#include <stdint.h>

#include "api/http/route.h"
#include "common/http/prometheus.h"

enum {
    STATS_ROUTES_MAX = 96,
    STATS_STATUSES = 15,
    STATS_BUCKETS = 12,
};

/* It starts zeroed. */
struct request_stats {
    struct route_stats {
        _Atomic uint64_t by_status[STATS_STATUSES], by_duration[STATS_BUCKETS], duration_ns;
    } routes[STATS_ROUTES_MAX];
};

/* `route` is an index into the routes. */
void request_stats_count(struct request_stats *stats, size_t route, unsigned status,
                         uint64_t duration_ns);

void request_stats_expose(struct request_stats *stats, const struct route *routes,
                          struct exposition *exposition);
