#include "quota/limiter.h"

/* Declares `index`, and visits the buckets of a mask. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_bucket(index, mask)                                                               \
    for (unsigned left = (mask), index; left && (index = __builtin_ctz(left), true);               \
         left &= left - 1)
// NOLINTEND(bugprone-macro-parentheses)

static unsigned index_of(unsigned scope, enum qos_unit unit, bool is_peak)
{
    return scope * LIMITER_BUCKETS_PER_SCOPE + is_peak * QOS_UNIT_COUNT + unit;
}

static uint32_t units_of(unsigned index, uint32_t bytes)
{
    return index % QOS_UNIT_COUNT == QOS_BYTES ? bytes : 1;
}

static unsigned mask_of(unsigned scope)
{
    return ((1U << LIMITER_BUCKETS_PER_SCOPE) - 1) << scope * LIMITER_BUCKETS_PER_SCOPE;
}

static unsigned used_by(const struct limiter *limiter, enum qos_lane lane)
{
    unsigned own = lane == QOS_READ ? mask_of(QOS_READ) : mask_of(QOS_WRITE);

    return RELAXED_LOAD(&limiter->in_use) & (own | mask_of(QOS_ALL_LANES));
}

/* A meter has two buckets. The steady one fills at the limit, and is deep enough for all that a
 * burst uses beyond the limit. The peak one fills at the burst's rate, and so caps that rate. */
void limiter_configure(struct limiter *limiter, const struct qos *qos, int64_t now_ns)
{
    unsigned in_use = 0;

    qos_for_each_meter (scope, unit) {
        const struct qos_meter *meter = &qos->meters[scope][unit];
        unsigned steady = index_of(scope, unit, false), peak = index_of(scope, unit, true);
        double factor = meter->burst && meter->limit ? (double)meter->burst / meter->limit : 1;
        int64_t credit_ns =
            (MIN(factor, QOS_MAX_BURST_FACTOR) - 1) * meter->burst_seconds * NS_PER_SECOND;

        bucket_configure(&limiter->buckets[steady], meter->limit, credit_ns + LIMITER_SLACK_NS,
                         now_ns);
        bucket_configure(&limiter->buckets[peak], meter->burst, LIMITER_SLACK_NS, now_ns);
        in_use |= (unsigned)(meter->limit > 0) << steady | (unsigned)(meter->burst > 0) << peak;
    }
    RELAXED_STORE(&limiter->in_use, in_use);
}

int64_t limiter_opens_at(const struct limiter *limiter, unsigned scope)
{
    int64_t at_ns = 0;

    for_each_bucket (i, RELAXED_LOAD(&limiter->in_use) & mask_of(scope)) {
        int64_t empty_at_ns = RELAXED_LOAD(&limiter->buckets[i].empty_at_ns);
        at_ns = MAX(at_ns, empty_at_ns);
    }
    return at_ns;
}

bool limiter_is_drained(const struct limiter *limiter, unsigned scope, enum qos_unit unit,
                        int64_t now_ns)
{
    unsigned of_meter = 1U << index_of(scope, unit, false) | 1U << index_of(scope, unit, true);

    for_each_bucket (i, RELAXED_LOAD(&limiter->in_use) & of_meter) {
        if (!bucket_is_open(&limiter->buckets[i], now_ns - LIMITER_SLACK_NS / 4))
            return true;
    }
    return false;
}

bool limiter_is_open(const struct limiter *limiter, enum qos_lane lane, int64_t now_ns)
{
    for_each_bucket (i, used_by(limiter, lane)) {
        if (!bucket_is_open(&limiter->buckets[i], now_ns))
            return false;
    }
    return true;
}

void limiter_charge(struct limiter *limiter, enum qos_lane lane, uint32_t bytes, int64_t now_ns)
{
    for_each_bucket (i, used_by(limiter, lane))
        bucket_charge(&limiter->buckets[i], units_of(i, bytes), now_ns);
}

int64_t limiter_cost_ns(const struct limiter *limiter, enum qos_lane lane, uint32_t bytes)
{
    int64_t most_ns = 0;

    for_each_bucket (i, used_by(limiter, lane)) {
        int64_t cost_ns = pace_cost_ns(RELAXED_LOAD(&limiter->buckets[i].pace), units_of(i, bytes));
        most_ns = MAX(most_ns, cost_ns);
    }
    return most_ns;
}

bool limiter_has_burst(const struct limiter *limiter, unsigned scope, enum qos_unit unit)
{
    return RELAXED_LOAD(&limiter->in_use) & 1U << index_of(scope, unit, true);
}

/* The slack is spent first, so a balance is full until the burst really begins. */
uint64_t limiter_burst_balance(const struct limiter *limiter, unsigned scope, enum qos_unit unit,
                               int64_t now_ns)
{
    const struct bucket *bucket = &limiter->buckets[index_of(scope, unit, false)];
    uint64_t pace = RELAXED_LOAD(&bucket->pace), balance = bucket_balance(bucket, now_ns);
    double credit_ns = RELAXED_LOAD(&bucket->depth_ns) - LIMITER_SLACK_NS;

    return pace ? MIN(balance, (uint64_t)(credit_ns * 0x1p32 / pace + 0.5)) : 0;
}
