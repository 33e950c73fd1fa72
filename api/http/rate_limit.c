#include "api/http/rate_limit.h"

#include <stdio.h>

#include "common/index.h"
#include "quota/bucket.h"

enum {
    KEY_SIZE = 48,
    BURST_SECONDS = 10,
};

struct keyed_bucket {
    char key[KEY_SIZE];
    uint64_t per_second;
    struct bucket bucket;
};

void rate_limits_init(struct rate_limits *limits)
{
    *limits = (struct rate_limits){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void rate_limits_free(struct rate_limits *limits)
{
    tdestroy(limits->buckets, free);
}

static struct keyed_bucket *find_or_add(struct rate_limits *limits, const char *key)
{
    struct keyed_bucket *entry = index_find(&limits->buckets, key);

    if (entry || !(entry = calloc(1, sizeof(*entry))))
        return entry;
    snprintf(entry->key, sizeof(entry->key), "%s", key);
    if (index_add(&limits->buckets, entry) == 0)
        return entry;
    free(entry);
    return NULL;
}

static unsigned take(struct keyed_bucket *entry, uint64_t per_second)
{
    int64_t now_ns = monotonic_ns();

    if (entry->per_second != per_second)
        bucket_configure(&entry->bucket, per_second, BURST_SECONDS * NS_PER_SECOND, now_ns);
    entry->per_second = per_second;
    if (!bucket_is_open(&entry->bucket, now_ns))
        return howmany(entry->bucket.empty_at_ns - now_ns, NS_PER_SECOND);
    bucket_charge(&entry->bucket, 1, now_ns);
    return 0;
}

unsigned rate_limit_take(struct rate_limits *limits, const char *key, uint64_t per_second)
{
    pthread_mutex_lock(&limits->lock);
    struct keyed_bucket *entry = find_or_add(limits, key);
    unsigned wait_seconds = entry ? take(entry, per_second) : 1;
    pthread_mutex_unlock(&limits->lock);
    return wait_seconds;
}
