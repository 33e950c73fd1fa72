#include "api/rest/io_metrics.h"

#include "api/ops/activity.h"
#include "api/ops/fanout.h"
#include "api/ops/workers.h"
#include "quota/limits.h"

enum {
    ACTIVITY_PAGE_SIZE = 250,
    VOLUMES_MAX = 10000, /* bounds the memory of a scrape, and what Prometheus has to store */
    LABELS_SIZE = 2 * NAME_MAX_BYTES + 128,
};

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void expose_totals(struct exposition *to, const char *kind, const json_t *total,
                          const char *labels)
{
    static const struct {
        const char *key, *suffix;
        double per_unit;
    } counters[] = {{"operations", "operations", 1},
                    {"bytes", "bytes", 1},
                    {"throttled_us", "throttled_seconds", US_PER_SECOND}};
    char name[64];

    for (size_t i = 0; i < ARRAY_COUNT(counters); i++) {
        snprintf(name, sizeof(name), "berth_%s_%s_total", kind, counters[i].suffix);
        expose(to, name, number_of(total, counters[i].key) / counters[i].per_unit, "%s", labels);
    }
}

static void expose_latencies(struct exposition *to, const json_t *histogram, const char *labels)
{
    const json_t *buckets = json_object_get(histogram, "buckets");
    double count = 0;

    for (size_t i = 0; i < json_array_size(buckets); i++) {
        const json_t *pair = json_array_get(buckets, i);
        char bound[24] = "+Inf";
        if (i + 1 < json_array_size(buckets))
            snprintf(bound, sizeof(bound), "%.12g",
                     json_number_value(json_array_get(pair, 0)) / NS_PER_SECOND);
        count = json_number_value(json_array_get(pair, 1));
        expose(to, "berth_tenant_latency_seconds_bucket", count, "%s,le=\"%s\"", labels, bound);
    }
    expose(to, "berth_tenant_latency_seconds_sum", number_of(histogram, "sum_ns") / NS_PER_SECOND,
           "%s", labels);
    expose(to, "berth_tenant_latency_seconds_count", count, "%s", labels);
}

static void expose_grants(struct exposition *to, const json_t *item, const char *tenant)
{
    const json_t *granted = json_object_get(item, "granted");
    const json_t *refusal = json_object_get(item, "last_refusal");
    const char *refused = json_optional_text(refusal, "quota") ?: "";

    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        const char *name = quota_key_name(key);
        expose(to, "berth_tenant_used", number_of(granted, name), QUOTA_LABELS, tenant, name);
        if (strcmp(name, refused) == 0)
            expose(to, "berth_tenant_last_refusal_timestamp_seconds", number_of(refusal, "at"),
                   QUOTA_LABELS, tenant, name);
    }
}

/* A volume that has given up its name goes by its ID. */
static void expose_item(struct exposition *to, const json_t *item, const char *node_id)
{
    static const char *const lanes[] = {"read", "write"};
    const char *tenant = json_optional_text(item, "tenant");
    const char *volume = json_optional_text(item, "volume");
    const char *volume_id = json_optional_text(item, "volume_id");
    bool is_tenant = !volume_id;
    const char *volume_label = is_tenant ? "" : volume ?: volume_id;
    char labels[LABELS_SIZE];

    for (size_t i = 0; i < ARRAY_COUNT(lanes); i++) {
        const json_t *figures = json_object_get(json_object_get(item, "io"), lanes[i]);
        snprintf(labels, sizeof(labels), "tenant=\"%s%s%s\",direction=\"%s%s%s\"", tenant,
                 is_tenant ? "" : "\",volume=\"", volume_label, lanes[i],
                 node_id ? "\",node=\"" : "", node_id ?: "");
        expose_totals(to, is_tenant ? "tenant" : "volume", json_object_get(figures, "total"),
                      labels);
        if (is_tenant)
            expose_latencies(to, json_object_get(json_object_get(item, "latencies"), lanes[i]),
                             labels);
    }
}

struct scrape {
    struct op *op;
    struct exposition *to;
    json_t *tenants; /* their figures from all nodes, by name */
    size_t volumes;
};

/* Counters stay apart by node, since their sum would fall whenever a node is away. */
static void take_item(struct scrape *scrape, const char *node_id, json_t *item)
{
    const char *tenant = json_optional_text(item, "tenant");
    bool is_volume = json_is_string(json_object_get(item, "volume_id"));

    if (is_volume && ++scrape->volumes > VOLUMES_MAX)
        return;
    expose_item(scrape->to, item, node_id);
    if (!is_volume && json_object_get(scrape->tenants, tenant))
        fanout_add_usage(json_object_get(scrape->tenants, tenant), item);
    else if (!is_volume)
        json_object_set(scrape->tenants, tenant, item);
}

/* Returns whether it got all that the node has. Tenants come first, so the bound on volumes leaves
 * out no tenant. */
static bool scrape_node(struct scrape *scrape, const char *node_id)
{
    struct page page = {.size = ACTIVITY_PAGE_SIZE};
    int more = 1;

    while (more > 0 && (scrape->volumes <= VOLUMES_MAX || kind_of(page.key) != KIND_VOLUME)) {
        json_auto_t *items = NULL;

        more = activity_fetch(scrape->op, "", node_id, &page, &items);
        if (!items)
            return false;
        for (size_t i = 0; i < json_array_size(items); i++)
            take_item(scrape, node_id, json_array_get(items, i));
    }
    return more == 0 && scrape->volumes <= VOLUMES_MAX;
}

static void expose_workers(struct op *op, const char *node_id, struct exposition *to)
{
    json_auto_t *workers = NULL;
    char labels[LABELS_SIZE];

    workers_fetch(op, node_id, &workers);
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);

        snprintf(labels, sizeof(labels), "node=\"%s\",worker=\"%zu\"",
                 node_id ?: op->calls.status.id, i);
        expose(to, "berth_worker_busy_seconds_total", number_of(worker, "busy_us") / US_PER_SECOND,
               "%s", labels);
        expose(to, "berth_worker_sessions", number_of(worker, "sessions"), "%s", labels);
        expose(to, "berth_worker_info", 1, "%s,cpus=\"%s\"", labels,
               json_optional_text(worker, "cpus"));
    }
}

bool io_metrics_expose(struct op *op, const json_t *nodes, struct exposition *to)
{
    json_auto_t *tenants = json_object();
    struct scrape scrape = {op, to, .tenants = tenants};
    bool is_complete = true;
    const char *tenant;
    const json_t *item;

    for_each_id (node_id, nodes) {
        bool has_all = scrape_node(&scrape, node_id);

        /* A node that has not answered is not waited for twice. */
        if (has_all || scrape.volumes > VOLUMES_MAX)
            expose_workers(op, node_id, to);
        is_complete &= has_all;
    }
    json_object_foreach (tenants, tenant, item)
        expose_grants(to, item, tenant);
    /* The scrape goes on without a node, since that is when it is needed most. */
    op_clear_problem(op);
    return is_complete;
}
