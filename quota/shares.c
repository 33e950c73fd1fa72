#include "quota/shares.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* Unreachable nodes keep their parts of a limit, but the reachable nodes together always get
     * this much. */
    LEAST_BUDGET = SHARE_WHOLE / 10,
    /* Idle nodes together keep this fraction, so that their first IO does not wait for long. */
    IDLE_FRACTION = 25,
    NOISE_FRACTION = 32,
    HEADROOM_FACTOR = 4,
};

#define for_each_reachable(each, claimants, count)                                                 \
    for (struct claimant * (each) = (claimants); (each) < (claimants) + (count); (each)++)         \
        if ((each)->is_reachable)

struct share share_whole(void)
{
    struct share share = {.quota = quota_unlimited()};

    qos_for_each_meter (scope, unit)
        share.parts[scope][unit] = SHARE_WHOLE;
    return share;
}

/* 0 would lift the limit. */
static uint64_t scale(uint64_t rate, uint64_t part)
{
    return rate ? MAX((uint64_t)((double)rate * part / SHARE_WHOLE + 0.5), 1) : 0;
}

void share_apply(const struct share *share, struct qos *qos)
{
    qos_for_each_meter (scope, unit) {
        struct qos_meter *meter = &qos->meters[scope][unit];

        meter->limit = scale(meter->limit, share->parts[scope][unit]);
        meter->burst = scale(meter->burst, share->parts[scope][unit]);
    }
}

/* Takes up to `wanted` out of `*left`. */
static uint64_t take(uint64_t *left, uint64_t wanted)
{
    uint64_t taken = MIN(*left, wanted);

    *left -= taken;
    return taken;
}

/* For a key other than the count of sessions. */
static uint64_t sessions_taking(const struct claimant *claimant, enum quota_key key)
{
    return key == QUOTA_MEMORY_REGIONS ? claimant->rdma_sessions : claimant->queued_sessions;
}

/* The most that the node may have granted. An unreachable node counts only for the sessions that it
 * still has, since the sessions that have been handed over are fenced. */
static uint64_t held_by(const struct claimant *claimant, enum quota_key key)
{
    if (claimant->is_reachable)
        return claimant->held.of[key];
    if (key == QUOTA_SESSIONS)
        return MIN(claimant->held.of[key], claimant->sessions);
    return sessions_taking(claimant, key) ? claimant->held.of[key] : 0;
}

/* The part of the limit that is neither granted by a reachable node nor held by an unreachable
 * one. */
static uint64_t spare_of(uint64_t limit, enum quota_key key, const struct claimant *claimants,
                         size_t count)
{
    for (const struct claimant *each = claimants; each < claimants + count; each++)
        take(&limit, each->is_reachable ? each->demand.use.quota.of[key] : held_by(each, key));
    return limit;
}

/* The newest claimant, if it has had to refuse a connection that the spare amounts would admit. */
static const struct claimant *find_starved(const struct quota_amounts *limits,
                                           const struct claimant *claimants, size_t count)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        uint64_t needed = claimants->demand.needed.of[key];

        if (claimants->is_reachable && needed &&
            needed <= spare_of(limits->of[key], key, claimants, count))
            return claimants;
    }
    return NULL;
}

/* How many of the node's sessions have no grant yet, and would take some of this key. */
static uint64_t waiting_for(enum quota_key key, const struct claimant *claimant,
                            const struct claimant *starved)
{
    uint64_t waiting = claimant->sessions;

    take(&waiting, claimant->demand.use.quota.of[QUOTA_SESSIONS]);
    if (key == QUOTA_SESSIONS)
        return waiting;
    return starved ? claimant == starved && sessions_taking(claimant, key)
                   : MIN(waiting, sessions_taking(claimant, key));
}

/* How much of a key to set aside for each waiting session. That is known only for the count of
 * sessions, where it is 1. For the other keys it is a multiple of the most that sessions have on
 * any node, so that a node which goes silent does not hold everything. It is unbounded if there is
 * nothing to go by, or if a node has had to refuse a connection. */
static uint64_t portion_of(enum quota_key key, const struct claimant *claimants, size_t count,
                           const struct claimant *starved)
{
    uint64_t most = 0;

    for (const struct claimant *each = claimants; each < claimants + count; each++) {
        const uint64_t *granted = each->demand.use.quota.of;

        if (granted[QUOTA_SESSIONS])
            most = MAX(most, granted[key] / granted[QUOTA_SESSIONS]);
    }
    if (key == QUOTA_SESSIONS)
        return 1;
    return most && !starved ? MIN(most, QUOTA_UNLIMITED / HEADROOM_FACTOR) * HEADROOM_FACTOR
                            : QUOTA_UNLIMITED;
}

static void divide_quota(uint64_t limit, enum quota_key key, struct claimant *claimants,
                         size_t count, const struct claimant *starved)
{
    uint64_t spare = spare_of(limit, key, claimants, count), unheld = limit, all_waiting = 0;
    uint64_t portion = portion_of(key, claimants, count, starved);

    for (size_t i = 0; i < count; i++)
        take(&unheld, held_by(&claimants[i], key));
    for_each_reachable (each, claimants, count)
        all_waiting += waiting_for(key, each, starved);
    for_each_reachable (each, claimants, count) {
        uint64_t waiting = waiting_for(key, each, starved), *held = &each->held.of[key];
        uint64_t for_each = waiting ? MIN(portion, howmany(spare, all_waiting)) : 0;
        uint64_t target = each->demand.use.quota.of[key] + take(&spare, waiting * for_each);

        all_waiting -= waiting;
        if (target > *held)
            *held += take(&unheld, target - *held);
        each->share.quota.of[key] = MIN(target, *held);
    }
}

static void lift_quota(enum quota_key key, struct claimant *claimants, size_t count)
{
    for (size_t i = 0; i < count; i++)
        claimants[i].share.quota.of[key] = claimants[i].held.of[key] = QUOTA_UNLIMITED;
}

struct division {
    unsigned scope, unit;
    uint64_t least, level, extra;
};

/* A node gets a tenth more than it uses, so that it is not throttled as soon as its load varies. */
static uint64_t part_for(const struct division *division, const struct claimant *claimant)
{
    uint64_t used = claimant->demand.use.parts[division->scope][division->unit];

    return MIN(MAX(used + used / 10, division->least), division->level) + division->extra;
}

static uint64_t sum_of_parts(const struct division *division, struct claimant *claimants,
                             size_t count)
{
    uint64_t sum = 0;

    for_each_reachable (each, claimants, count)
        sum += part_for(division, each);
    return sum;
}

/* Max-min fairness: the highest level at which all demands, capped at that level, fit the
 * budget. */
static void find_level(struct division *division, uint64_t budget, struct claimant *claimants,
                       size_t count)
{
    for (uint64_t step = 1 << 19; step; step /= 2) {
        division->level += step;
        if (sum_of_parts(division, claimants, count) > budget)
            division->level -= step;
    }
}

static bool differs(uint64_t a, uint64_t b, uint64_t noise)
{
    return MAX(a, b) - MIN(a, b) > MAX(MIN(a, b) / NOISE_FRACTION, noise);
}

static void divide_limit(unsigned scope, unsigned unit, struct claimant *claimants, size_t count)
{
    struct division division = {.scope = scope, .unit = unit};
    uint64_t budget = SHARE_WHOLE, reachable = 0;

    for (size_t i = 0; i < count; i++) {
        reachable += claimants[i].is_reachable;
        if (!claimants[i].is_reachable)
            take(&budget, claimants[i].share.parts[scope][unit]);
    }
    if (!reachable)
        return;
    budget = MAX(budget, LEAST_BUDGET);
    division.least = budget / IDLE_FRACTION / reachable;
    find_level(&division, budget, claimants, count);
    division.extra = (budget - sum_of_parts(&division, claimants, count)) / reachable;

    bool is_worth_it = false;
    for_each_reachable (each, claimants, count)
        is_worth_it |= differs(each->share.parts[scope][unit], part_for(&division, each), 0);
    for_each_reachable (each, claimants, is_worth_it ? count : 0)
        each->share.parts[scope][unit] = part_for(&division, each);
}

void shares_divide(const struct quota_amounts *limits, const struct qos *qos,
                   struct claimant *claimants, size_t count)
{
    const struct claimant *starved = count ? find_starved(limits, claimants, count) : NULL;

    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        if (limits->of[key] == QUOTA_UNLIMITED)
            lift_quota(key, claimants, count);
        else
            divide_quota(limits->of[key], key, claimants, count, starved);
    }
    qos_for_each_meter (scope, unit) {
        if (qos->meters[scope][unit].limit)
            divide_limit(scope, unit, claimants, count);
    }
}

bool demand_differs(const struct demand *a, const struct demand *b)
{
    qos_for_each_meter (scope, unit) {
        if (differs(a->use.parts[scope][unit], b->use.parts[scope][unit], SHARE_WHOLE / 500))
            return true;
    }
    return a->refusals != b->refusals || memcmp(&a->needed, &b->needed, sizeof(a->needed)) != 0 ||
           memcmp(&a->use.quota, &b->use.quota, sizeof(a->use.quota)) != 0;
}
