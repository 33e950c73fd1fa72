/* The limits and bursts of one tenant or volume. Like its buckets, it needs no lock. */
#pragma once

#include "quota/bucket.h"
#include "quota/qos.h"

/* A bucket saves up this much unused time even without a burst, so that a late timer or a slow
 * client loses no rate. */
#define LIMITER_SLACK_NS (50 * (int64_t)NS_PER_MS)

enum {
    LIMITER_BUCKETS_PER_SCOPE = 2 * QOS_UNIT_COUNT /* for the limit and for the burst's rate */
};

/* Zeroed, it limits nothing. */
struct limiter {
    atomic_uint in_use; /* a bit for each bucket */
    struct bucket buckets[QOS_SCOPE_COUNT * LIMITER_BUCKETS_PER_SCOPE];
};

void limiter_configure(struct limiter *limiter, const struct qos *qos, int64_t now_ns);

/* When the meters of this scope let the next IO pass. */
int64_t limiter_opens_at(const struct limiter *limiter, unsigned scope);

/* Whether this meter has almost nothing saved up, which is the case while it holds IO back. */
bool limiter_is_drained(const struct limiter *limiter, unsigned scope, enum qos_unit unit,
                        int64_t now_ns);

bool limiter_is_open(const struct limiter *limiter, enum qos_lane lane, int64_t now_ns);
void limiter_charge(struct limiter *limiter, enum qos_lane lane, uint32_t bytes, int64_t now_ns);

/* How long the tightest limit takes to pay for such an IO. */
int64_t limiter_cost_ns(const struct limiter *limiter, enum qos_lane lane, uint32_t bytes);

bool limiter_has_burst(const struct limiter *limiter, unsigned scope, enum qos_unit unit);

/* The operations or bytes that are left for a burst. */
uint64_t limiter_burst_balance(const struct limiter *limiter, unsigned scope, enum qos_unit unit,
                               int64_t now_ns);
