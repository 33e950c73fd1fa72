#include "blockd/control/rpc/usage.h"

#include "blockd/control/state/tenants.h"
#include "common/index.h"
#include "quota/limits_json.h"

enum {
    ACTIVITY_PAGE_MAX = 1000,
};

static void add_attachments(struct io_report *report, const struct volume *volume, int64_t now_ns)
{
    list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
        io_report_add(report, &attachment->stats, now_ns);
}

static void add_tenant(const struct tenant *tenant, struct io_report *report, int64_t now_ns)
{
    io_totals_add(report->totals, tenant->past_io);
    list_for_each (struct volume, volume, &tenant->volumes, tenant_link)
        add_attachments(report, volume, now_ns);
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
    const struct io_counts *recent = &report->recent[lane].counts,
                           *total = &report->totals[lane].counts;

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

/* Each bucket is a latency in nanoseconds and the number of IOs that were faster. The last bucket
 * has no upper bound. */
static json_t *describe_histogram(const struct io_totals *totals)
{
    json_auto_t *buckets = json_array();
    uint64_t count = 0;

    for (unsigned i = 0; i < LATENCY_DOUBLINGS; i++) {
        count += totals->latencies[i];
        if (json_array_append_new(buckets, json_pack("[II]", (json_int_t)io_doubling_end_ns(i),
                                                     (json_int_t)count)) < 0)
            return NULL;
    }
    return json_pack("{sI sO}", "sum_ns", (json_int_t)totals->latency_ns, "buckets", buckets);
}

/* This function and the next accept NULL, for a tenant or a volume that is not in use. */
static json_t *describe_tenant_locked(const struct tenant *tenant)
{
    static const struct tenant unknown;
    struct io_report report = {0};
    int64_t now_ns = monotonic_ns();

    if (tenant)
        add_tenant(tenant, &report, now_ns);
    tenant = tenant ?: &unknown;
    return json_pack(
        "{so so so so s{so so}}", "used", quota_to_json(&tenant->ledger.used, QUOTA_FIRST_OF_NODE),
        "granted", quota_to_json(&tenant->ledger.granted, QUOTA_FIRST_OF_NODE), "last_refusal",
        describe_refusal(tenant), "io", describe_io(&report, &tenant->qos.limiter, now_ns),
        "latencies", "read", describe_histogram(&report.totals[QOS_READ]), "write",
        describe_histogram(&report.totals[QOS_WRITE]));
}

static json_t *describe_volume_locked(const struct volume *volume)
{
    struct io_report report = {0};
    int64_t now_ns = monotonic_ns();
    bool is_in_use = volume && volume->tenant;

    if (is_in_use) {
        io_totals_add(report.totals, volume->past_io);
        add_attachments(&report, volume, now_ns);
    }
    return json_pack("{so}", "io",
                     describe_io(&report, is_in_use ? &volume->qos.limiter : NULL, now_ns));
}

int rpc_get_tenant_usage(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    NODE_LOCKED(node);

    return http_reply(exchange, 200,
                      describe_tenant_locked(index_find(&node->tenants, exchange->parameters[0])));
}

int rpc_get_volume_usage(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    NODE_LOCKED(node);

    return http_reply(exchange, 200,
                      describe_volume_locked(index_find(&node->volumes, exchange->parameters[0])));
}

struct activity_page {
    const char *after, *tenant_id; /* `tenant_id` is NULL for all tenants */
    uint64_t size;
    json_t *items;
    bool has_more, has_failed;
};

static bool takes(struct activity_page *page, const char *id, const struct tenant *tenant)
{
    if (!tenant || strcmp(id, page->after) <= 0 ||
        (page->tenant_id && strcmp(tenant->id, page->tenant_id) != 0))
        return false;
    page->has_more = json_array_size(page->items) == page->size;
    return !page->has_more;
}

static void add_item(struct activity_page *page, const char *id, json_t *item)
{
    page->has_failed |= json_object_set_new(item, "id", json_string(id)) < 0;
    page->has_failed |= json_array_append_new(page->items, item) < 0;
}

static void list_tenant(void *object, void *page)
{
    const struct tenant *tenant = object;
    bool is_active = tenant->references || tenant->past_io[QOS_READ].counts.operations ||
                     tenant->past_io[QOS_WRITE].counts.operations;

    if (is_active && takes(page, tenant->id, tenant))
        add_item(page, tenant->id, describe_tenant_locked(tenant));
}

static void list_volume(void *object, void *page)
{
    const struct volume *volume = object;

    if (takes(page, volume->id, volume->tenant))
        add_item(page, volume->id, describe_volume_locked(volume));
}

/* One cursor pages through both kinds, because the IDs of tenants sort before those of volumes. */
int rpc_get_activity(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    json_auto_t *items = json_array();
    struct activity_page page = {http_query(exchange, "after") ?: "",
                                 http_query(exchange, "tenant"), .items = items};

    if (parse_count(http_query(exchange, "size") ?: "", 1, ACTIVITY_PAGE_MAX, &page.size) < 0)
        return http_fail(exchange, 400, "invalid_request", "The query needs a 'size'.");
    NODE_LOCKED(node);
    index_for_each(&node->tenants, list_tenant, &page);
    index_for_each(&node->volumes, list_volume, &page);
    if (page.has_failed)
        return -ENOMEM;
    return http_reply(exchange, 200, json_pack("{sO sb}", "items", items, "more", page.has_more));
}
