/* A token bucket that can go into debt, so that a request of any size may pass once the earlier
 * requests are paid for. Its whole state is the time at which its balance is zero. Any thread may
 * use it without a lock. Two threads that race may both pass, and then both pay. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/clock.h"
#include "common/macros.h"

/* A pace is the nanoseconds that one unit takes, times 2^32. A pace of 0 is unlimited. */
static inline uint64_t pace_of(uint64_t units_per_second)
{
    return units_per_second ? howmany(NS_PER_SECOND << 32, units_per_second) : 0;
}

static inline int64_t pace_cost_ns(uint64_t pace, uint32_t units)
{
    return ((unsigned __int128)pace * units + UINT32_MAX) >> 32;
}

/* Zeroed, it limits nothing. */
struct bucket {
    _Atomic int64_t empty_at_ns;
    _Atomic int64_t depth_ns; /* how much unused time it saves up */
    _Atomic uint64_t pace;
};

static inline void bucket_charge_ns(struct bucket *bucket, int64_t cost_ns, int64_t now_ns)
{
    int64_t full_ns = now_ns - RELAXED_LOAD(&bucket->depth_ns);
    int64_t seen_ns = RELAXED_LOAD(&bucket->empty_at_ns);

    while (!atomic_compare_exchange_weak_explicit(&bucket->empty_at_ns, &seen_ns,
                                                  MAX(seen_ns, full_ns) + cost_ns,
                                                  memory_order_relaxed, memory_order_relaxed))
        continue;
}

static inline void bucket_charge(struct bucket *bucket, uint32_t units, int64_t now_ns)
{
    bucket_charge_ns(bucket, pace_cost_ns(RELAXED_LOAD(&bucket->pace), units), now_ns);
}

static inline bool bucket_is_open(const struct bucket *bucket, int64_t now_ns)
{
    return RELAXED_LOAD(&bucket->empty_at_ns) <= now_ns;
}

/* One thread at a time. A new bucket starts full. After a change of settings, the bucket still
 * lacks the tokens that had been used, but any debt is dropped, so that the change takes effect at
 * once. */
void bucket_configure(struct bucket *bucket, uint64_t units_per_second, int64_t depth_ns,
                      int64_t now_ns);

/* The units that the bucket has saved up. */
uint64_t bucket_balance(const struct bucket *bucket, int64_t now_ns);
