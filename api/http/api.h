/* The context of the API's HTTP servers. */
#pragma once

#include "api/core/service.h"
#include "api/http/audit_queue.h"
#include "api/http/rate_limit.h"
#include "api/http/request_stats.h"
#include "api/ops/readiness.h"

struct api {
    struct service service;
    const struct route *routes; /* they end with a NULL method */
    struct rate_limits rate_limits;
    struct request_stats stats;
    struct readiness readiness;
    struct audit_queue anonymous_events;
    _Atomic uint64_t evictions; /* of idle connections */
};
