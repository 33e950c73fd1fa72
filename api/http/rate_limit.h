/* A token bucket for each caller's requests. Any thread may call these. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct rate_limits {
    pthread_mutex_t lock;
    void *buckets; /* see common/index.h */
};

void rate_limits_init(struct rate_limits *limits);
void rate_limits_free(struct rate_limits *limits);

/* Returns 0 and counts the request, or the seconds until one will pass. Ten seconds' worth can be
 * saved up. A key's bucket is never freed, so keys must be IDs that only the operator can create,
 * such as those of tenants and hosts. */
unsigned rate_limit_take(struct rate_limits *limits, const char *key, uint64_t per_second);
