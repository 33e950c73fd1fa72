/* The usage of a tenant and of a volume, as the REST API passes it on. */
#include "blockd/control/node.h"
#include "blockd/control/routes.h"
#include "common/index.h"
#include "quota/limits_json.h"

enum {
    NS_PER_US = 1000
};

static void add_past(struct io_report *report, const struct io_counts past[QOS_LANE_COUNT])
{
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        io_counts_add(&report->totals[lane], &past[lane]);
}

static void add_attachments(struct io_report *report, const struct volume *volume, int64_t now_ns)
{
    list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
        io_report_add(report, &attachment->stats, now_ns);
}

static json_int_t per_second(uint64_t count, int64_t now_ns)
{
    return (json_int_t)((double)count * NS_PER_SECOND / io_recent_ns(now_ns) + 0.5);
}

static json_t *describe_latency(const struct io_tally *tally)
{
    static const struct {
        const char *name;
        unsigned per_mille;
    } percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p999", 999}};
    json_auto_t *object = json_object();

    for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++) {
        int64_t ns = io_tally_percentile_ns(tally, percentiles[i].per_mille);
        if (json_object_set_new(object, percentiles[i].name,
                                ns ? json_integer(howmany(ns, NS_PER_US)) : json_null()) < 0)
            return NULL;
    }
    return json_incref(object);
}

static json_t *describe_lane(const struct io_report *report, enum qos_lane lane, int64_t now_ns)
{
    const struct io_counts *recent = &report->recent[lane].counts, *total = &report->totals[lane];

    return json_pack("{sI sI sI so s{sI sI sI sI}}", "iops", per_second(recent->operations, now_ns),
                     "bytes_per_second", per_second(recent->bytes, now_ns), "mean_throttled_us",
                     (json_int_t)(recent->throttled_ns / NS_PER_US / MAX(recent->operations, 1)),
                     "latency_us", describe_latency(&report->recent[lane]), "total", "operations",
                     (json_int_t)total->operations, "bytes", (json_int_t)total->bytes,
                     "throttled_operations", (json_int_t)total->throttled_operations,
                     "throttled_us", (json_int_t)(total->throttled_ns / NS_PER_US));
}

static json_t *describe_bursts(const struct limiter *limiter, int64_t now_ns)
{
    json_auto_t *object = json_object();

    qos_for_each_meter (scope, unit) {
        if (limiter && limiter_has_burst(limiter, scope, unit) &&
            json_object_set_new(object, qos_meter_name(scope, unit),
                                json_integer(limiter_burst_balance(limiter, scope, unit, now_ns))))
            return NULL;
    }
    return json_incref(object);
}

static json_t *describe_io(const struct io_report *report, const struct limiter *limiter,
                           int64_t now_ns)
{
    return json_pack("{so so so}", "read", describe_lane(report, QOS_READ, now_ns), "write",
                     describe_lane(report, QOS_WRITE, now_ns), "burst_balance",
                     describe_bursts(limiter, now_ns));
}

static json_t *describe_refusal(const struct tenant *tenant)
{
    const struct quota_shortfall *shortfall = &tenant->last_refusal.shortfall;

    if (!*tenant->last_refusal.session_id)
        return json_null();
    return json_pack("{ss sI sI ss sI}", "quota", quota_key_name(shortfall->key), "needed",
                     (json_int_t)shortfall->needed, "left", (json_int_t)shortfall->left,
                     "session_id", tenant->last_refusal.session_id, "at",
                     (json_int_t)tenant->last_refusal.at);
}

static json_t *describe_tenant(struct node *node, const char *id)
{
    static const struct tenant unknown;
    struct io_report report = {0};
    int64_t now_ns = monotonic_ns();
    NODE_LOCKED(node);
    const struct tenant *tenant = index_find(&node->tenants, id);

    if (tenant) {
        list_for_each (struct volume, volume, &tenant->volumes, tenant_link)
            add_attachments(&report, volume, now_ns);
    }
    tenant = tenant ?: &unknown;
    add_past(&report, tenant->past_io);
    return json_pack(
        "{so so so so}", "used", quota_to_json(&tenant->ledger.used, QUOTA_FIRST_OF_NODE),
        "granted", quota_to_json(&tenant->ledger.granted, QUOTA_FIRST_OF_NODE), "last_refusal",
        describe_refusal(tenant), "io", describe_io(&report, &tenant->qos.limiter, now_ns));
}

static json_t *describe_volume(struct node *node, const char *id)
{
    struct io_report report = {0};
    int64_t now_ns = monotonic_ns();
    NODE_LOCKED(node);
    const struct volume *volume = index_find(&node->volumes, id);
    bool is_in_use = volume && volume->tenant;

    if (is_in_use) {
        add_past(&report, volume->past_io);
        add_attachments(&report, volume, now_ns);
    }
    return json_pack("{so}", "io",
                     describe_io(&report, is_in_use ? &volume->qos.limiter : NULL, now_ns));
}

int control_get_tenant_usage(struct http_exchange *exchange)
{
    return http_reply(exchange, 200, describe_tenant(exchange->context, exchange->parameters[0]));
}

int control_get_volume_usage(struct http_exchange *exchange)
{
    return http_reply(exchange, 200, describe_volume(exchange->context, exchange->parameters[0]));
}
