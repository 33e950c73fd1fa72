/* The count and the duration of the API's own requests. Any thread may call these. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/http/prometheus.h"

enum {
    TRAFFIC_ROUTES_MAX = 96,
    TRAFFIC_STATUSES = 15,
    TRAFFIC_BUCKETS = 12,
};

/* It starts zeroed. */
struct traffic {
    struct route_traffic {
        _Atomic uint64_t by_status[TRAFFIC_STATUSES], by_duration[TRAFFIC_BUCKETS], duration_ns;
    } routes[TRAFFIC_ROUTES_MAX];
};

/* `route` is an index into `routes`. */
void traffic_count(struct traffic *traffic, size_t route, unsigned status, uint64_t duration_ns);
void traffic_expose(struct traffic *traffic, struct exposition *exposition);
