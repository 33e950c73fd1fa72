#include "blockd/control/rpc/heartbeat.h"

#include <sys/param.h>

#include "blockd/control/rpc/status.h"
#include "blockd/control/state/metering.h"
#include "common/clock.h"
#include "common/index.h"
#include "quota/shares_json.h"

enum {
    SAMPLE_LEAST_MS = 400,
    REFUSAL_MS = 5000,
};

static struct io_counts since_sample(const struct tenant *tenant, const struct io_totals *totals,
                                     unsigned scope)
{
    struct io_counts sum = {0};

    for (unsigned lane = 0; lane < QOS_LANE_COUNT; lane++) {
        const struct io_counts *now = &totals[lane].counts, *then = &tenant->sample.counts[lane];

        if (scope != lane && scope != QOS_ALL_LANES)
            continue;
        sum.operations += now->operations - then->operations;
        sum.bytes += now->bytes - then->bytes;
        sum.throttled_operations += now->throttled_operations - then->throttled_operations;
    }
    return sum;
}

/* Returns how much of one of its limits the tenant has used on this node. A tenant that its share
 * holds back counts as wanting the whole limit. IO can also be throttled by its volume's limits or
 * by its pool, so the share is the cause only if its bucket is empty. */
static uint64_t part_in_use(const struct tenant *tenant, const struct io_totals *totals,
                            unsigned scope, enum qos_unit unit, double seconds)
{
    const struct io_counts counts = since_sample(tenant, totals, scope);
    uint64_t limit = tenant->whole_qos.meters[scope][unit].limit;

    if (!limit)
        return 0;
    double used =
        (unit == QOS_BYTES ? counts.bytes : counts.operations) / seconds / limit * SHARE_WHOLE;
    bool is_held_back = 2 * counts.throttled_operations >= counts.operations &&
                        limiter_is_drained(&tenant->qos.limiter, scope, unit, monotonic_ns());
    return is_held_back ? SHARE_WHOLE : MIN(used, SHARE_WHOLE);
}

static void take_sample_locked(struct tenant *tenant)
{
    struct io_totals totals[QOS_LANE_COUNT] = {0};
    int64_t now_ns = monotonic_ns();
    double seconds = (double)(now_ns - tenant->sample.at_ns) / NS_PER_SECOND;

    if (seconds * 1000 < SAMPLE_LEAST_MS)
        return;
    tenant_add_up_io_locked(tenant, totals);
    qos_for_each_meter (scope, unit)
        tenant->sample.use.parts[scope][unit] = part_in_use(tenant, totals, scope, unit, seconds);
    for (unsigned lane = 0; lane < QOS_LANE_COUNT; lane++)
        tenant->sample.counts[lane] = totals[lane].counts;
    tenant->sample.at_ns = now_ns;
}

json_t *demand_describe_locked(const struct tenant *tenant)
{
    const struct quota_shortfall *shortfall = &tenant->last_refusal.shortfall;
    struct demand demand = {.use = tenant->sample.use, .refusals = tenant->refusals};

    demand.use.quota = tenant->ledger.granted;
    if (monotonic_ms() - tenant->last_refusal.at_ms <= REFUSAL_MS)
        demand.needed.of[shortfall->key] = shortfall->needed;
    return demand_to_json(&demand);
}

static void add_demand(void *object, void *demands)
{
    struct tenant *tenant = object;

    if (!tenant->has_share)
        return;
    take_sample_locked(tenant);
    json_object_set_new(demands, tenant->id, demand_describe_locked(tenant));
}

int rpc_post_heartbeat(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    json_auto_t *demands = json_object();
    int r = rpc_get_node(exchange);
    NODE_LOCKED(node);

    exchange->is_vital = true;
    if (r < 0)
        return r;
    index_for_each(&node->tenants, add_demand, demands);
    return json_object_set(exchange->reply, "demands", demands) < 0 ? -ENOMEM : 0;
}
