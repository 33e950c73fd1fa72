#include "api/rest/metrics.h"

#include <assert.h>
#include <string.h>

#include "api/catalog/run_time.h"
#include "api/core/space_accounting.h"
#include "api/nodes/reports.h"
#include "api/ops/activity.h"
#include "api/ops/fanout.h"
#include "common/clock.h"
#include "common/net/server_certificate.h"
#include "quota/limits.h"

enum {
    ACTIVITY_PAGE_SIZE = 250,
    VOLUMES_MAX = 10000, /* bounds the memory of a scrape, and what Prometheus has to store */
    LABELS_SIZE = 2 * NAME_MAX_BYTES + 128,
};

// clang-format off
static const struct metric metrics[] = {
    {"berth_build_info", "gauge", "Always 1."},
    {"berth_api_requests_total", "counter", "Requests that had a route."},
    {"berth_api_request_duration_seconds", "histogram", "The time from a whole request to its answer."},
    {"berth_api_certificate_expiry_timestamp_seconds", "gauge", "When the HTTPS certificate expires."},
    {"berth_catalog_mismatch", "gauge", "1 while the catalog is outdated, or is not the node's."},
    {"berth_catalog_full", "gauge", "1 while the catalog's disk is full."},
    {"berth_clock_skew_seconds", "gauge", "How far the clock is ahead of the time that has been seen to pass."},
    {"berth_unconfirmed_changes", "gauge", "Changes that a node has yet to confirm, apart from copies."},
    {"berth_oldest_unconfirmed_change", "gauge", "The serial number of the oldest of those, or 0."},
    {"berth_copies", "gauge", "Snapshots, clones, rollbacks and moves that are being copied."},
    {"berth_copies_progress_percent", "gauge", "The sum of their percentages."},
    {"berth_failed_volumes", "gauge", "Volumes that fail all IO."},
    {"berth_damaged_volumes", "gauge", "Volumes and snapshots whose data is gone or cut short."},
    {"berth_lost_volumes", "gauge", "Volumes and snapshots that have been given up, and not yet deleted."},
    {"berth_stalled_volumes", "gauge", "Volumes whose pool has not answered for 5 s."},
    {"berth_rdma_path_up", "gauge", "1 if the node listens there, on a port that is up."},
    {"berth_node_up", "gauge", "1 if all storage nodes answer."},
    {"berth_node_reachable", "gauge", "1 if that node answers and is in service."},
    {"berth_node_database_full", "gauge", "1 while the disk of that node's database is full."},
    {"berth_io_metrics_complete", "gauge", "1 if this scrape has the IO of all tenants and volumes."},
    {"berth_pool_size_bytes", "gauge", "The size of the pool's filesystem."},
    {"berth_pool_free_bytes", "gauge", "What is free in the pool's filesystem."},
    {"berth_pool_provisioned_bytes", "gauge", "The sizes of all volumes and snapshots."},
    {"berth_pool_full", "gauge", "1 while writes that need space can fail."},
    {"berth_pool_healthy", "gauge", "1 unless the pool has stalled, has failed or cannot be opened."},
    {"berth_tenant_used", "gauge", "How much of a quota is in use."},
    {"berth_tenant_quota", "gauge", "A quota, unless it is unlimited."},
    {"berth_tenant_last_refusal_timestamp_seconds", "gauge", "When a quota last refused a connection."},
    {"berth_tenant_operations_total", "counter", "IO requests of the tenant."},
    {"berth_tenant_bytes_total", "counter", "Bytes that the tenant has read or written."},
    {"berth_tenant_throttled_seconds_total", "counter", "How long the tenant's IO has waited for QoS."},
    {"berth_tenant_latency_seconds", "histogram", "The time of an IO in the node, with its wait for QoS."},
    {"berth_volume_operations_total", "counter", "IO requests of an attached volume."},
    {"berth_volume_bytes_total", "counter", "Bytes read from or written to an attached volume."},
    {"berth_volume_throttled_seconds_total", "counter", "How long a volume's IO has waited for QoS."},
    {0},
};
// clang-format on
static_assert(ARRAY_COUNT(metrics) <= EXPOSITION_METRICS_MAX, "each has a family");

/* The first column holds the labels, and the others are named as their metrics. */
static int expose_rows(struct sql_db *db, struct exposition *to, const char *sql)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(db, &row, sql);

    while (r >= 0 && (r = sql_next(row)) > 0) {
        for (int i = 1; i < sql_column_count(row); i++)
            expose(to, sql_column_name(row, i), sql_real(row, i), "%s", sql_text(row, 0));
    }
    return r;
}

#define QUOTA_LABELS "tenant=\"%s\",quota=\"%s\""

static int expose_quotas(struct sql_db *db, struct exposition *to)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(db, &row, "SELECT " QUOTA_COLUMNS ", " USAGE_COLUMNS ", name FROM tenants");

    while (r >= 0 && (r = sql_next(row)) > 0) {
        const char *name = sql_text(row, sql_column_count(row) - 1);
        for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
            uint64_t limit = sql_int(row, key);
            if (limit != QUOTA_UNLIMITED)
                expose(to, "berth_tenant_quota", limit, QUOTA_LABELS, name, quota_key_name(key));
            if (key < QUOTA_FIRST_OF_NODE)
                expose(to, "berth_tenant_used", sql_real(row, QUOTA_KEY_COUNT + key), QUOTA_LABELS,
                       name, quota_key_name(key));
        }
    }
    return r;
}

// clang-format off
#define AILING(health)                                                                             \
    " (SELECT count(*) FROM ailing_volumes JOIN volumes USING (id, node_id)"                       \
    "  WHERE health = '" health "' AND state <> 'lost') AS berth_" health "_volumes,"
#define SELECT_COUNTS                                                                              \
    "SELECT '', count(*) AS berth_unconfirmed_changes,"                                            \
    " coalesce(min(generation), 0) AS berth_oldest_unconfirmed_change,"                            \
    " (SELECT count(*) FROM volumes WHERE percent IS NOT NULL) AS berth_copies,"                   \
    " (SELECT sum(percent) FROM volumes WHERE percent IS NOT NULL) AS berth_copies_progress_percent," \
    AILING("failed") AILING("damaged") AILING("stalled")                                           \
    " (SELECT count(*) FROM volumes WHERE state = 'lost' AND name IS NOT NULL) AS berth_lost_volumes" \
    " FROM changes WHERE object_id NOT IN (SELECT id FROM volumes WHERE percent IS NOT NULL)"
// clang-format on

static int expose_catalog(struct sql_db *db, struct exposition *to)
{
    int r = expose_rows(db, to, SELECT_COUNTS);

    if (r == 0)
        r = expose_rows(db, to,
                        "SELECT 'node=\"' || node_id || '\",pool=\"' || name || '\"',"
                        " total_bytes AS berth_pool_size_bytes,"
                        " free_bytes AS berth_pool_free_bytes,"
                        " coalesce(thin_bytes + thick_bytes, 0) AS berth_pool_provisioned_bytes,"
                        " is_full AS berth_pool_full, health = 'ok' AS berth_pool_healthy"
                        " FROM pools LEFT JOIN pool_charges USING (node_id, name)");
    return r < 0 ? r : expose_quotas(db, to);
}

static void expose_paths(struct exposition *to, const char *node_id, const char *protocol,
                         const char *text)
{
    json_auto_t *paths = json_loads(text, 0, NULL);

    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);

        expose(to, "berth_rdma_path_up", json_is_true(json_object_get(path, "up")),
               "node=\"%s\",protocol=\"%s\",address=\"%s\"", node_id, protocol,
               json_optional_text(path, "address"));
    }
}

static void expose_node(struct exposition *to, struct sql_row *row)
{
    const char *id = sql_text(row, 0);

    expose(to, "berth_node_reachable", sql_bool(row, 1), "node=\"%s\"", id);
    if (!sql_bool(row, 1))
        return;
    expose(to, "berth_node_database_full", sql_bool(row, 3), "node=\"%s\"", id);
    expose_paths(to, id, "rnbd", sql_text(row, 4));
    expose_paths(to, id, "nvme-rdma", sql_text(row, 5));
}

/* Returns 1 if all answer. A node that another has replaced on a single server counts for as long
 * as it has volumes. */
static int expose_nodes(struct request *request, struct exposition *to, bool *has_mismatch)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_query(request->db, &row,
                  "SELECT id, reachable,"
                  " (reachable OR $1) AND (unadopted OR trouble = '" NODE_MISMATCHED "'),"
                  " is_database_full, rdma, nvme FROM nodes n WHERE state <> 'retired'"
                  " AND (reachable OR $1 OR EXISTS (SELECT 1 FROM volumes WHERE node_id = n.id))",
                  SQL_BOOL(request->is_cluster));
    size_t count = 0, reachable = 0;

    for (; r >= 0 && (r = sql_next(row)) > 0; count++) {
        reachable += sql_bool(row, 1);
        *has_mismatch |= sql_bool(row, 2);
        expose_node(to, row);
    }
    return r ?: count && count == reachable;
}

/* Returns what expose_nodes() does. */
static int expose_server(struct request *request, struct exposition *to)
{
    const struct node_visit *visit = &request->visit;
    int lineage = visit->status.id ? visit->lineage : lineage_read(request->db);
    bool has_mismatch = lineage == LINEAGE_FOREIGN || lineage == LINEAGE_OUTDATED;
    int64_t skew_us;
    int all_answer =
        run_time_read_skew(request->db, &skew_us) ?: expose_nodes(request, to, &has_mismatch);
    int64_t skew_seconds = skew_us / US_PER_SECOND;

    expose(to, "berth_build_info", 1, "version=\"%s\"", BERTH_VERSION);
    expose(to, "berth_node_up", all_answer > 0, "%s", "");
    expose(to, "berth_catalog_mismatch", has_mismatch, "%s", "");
    expose(to, "berth_catalog_full", catalog_is_full(request->catalog), "%s", "");
    expose(to, "berth_clock_skew_seconds", skew_seconds, "%s", "");
    if (certificate_expiry())
        expose(to, "berth_api_certificate_expiry_timestamp_seconds", certificate_expiry(), "%s",
               "");
    traffic_expose(&request->api->traffic, to);
    return all_answer;
}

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
    char labels[LABELS_SIZE];

    for (size_t i = 0; i < ARRAY_COUNT(lanes); i++) {
        const json_t *figures = json_object_get(json_object_get(item, "io"), lanes[i]);
        snprintf(labels, sizeof(labels), "tenant=\"%s%s%s\",direction=\"%s%s%s\"", tenant,
                 is_tenant ? "" : "\",volume=\"", volume ?: volume_id ?: "", lanes[i], node_id ? "\",node=\"" : "", node_id ?: "");
        expose_totals(to, is_tenant ? "tenant" : "volume", json_object_get(figures, "total"),
                      labels);
        if (is_tenant)
            expose_latencies(to, json_object_get(json_object_get(item, "latencies"), lanes[i]),
                             labels);
    }
}

struct scrape {
    struct request *request;
    struct exposition *to;
    json_t *tenants; /* their figures from all nodes, by name */
    size_t volumes;
};

/* Counters stay apart by node, since their sum would fall whenever one is away. */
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

/* Returns whether that was all. Tenants come first, so the bound on volumes leaves out none. */
static bool scrape_node(struct scrape *scrape, const char *node_id)
{
    struct page page = {.size = ACTIVITY_PAGE_SIZE};
    int more = 1;

    while (more > 0 && (scrape->volumes <= VOLUMES_MAX || !id_is_valid(page.key, "vol"))) {
        json_auto_t *items = NULL;

        more = activity_fetch(scrape->request, node_id, &page, &items);
        if (!items)
            return false;
        for (size_t i = 0; i < json_array_size(items); i++)
            take_item(scrape, node_id, json_array_get(items, i));
    }
    return more == 0 && scrape->volumes <= VOLUMES_MAX;
}

static bool expose_activity(struct request *request, const json_t *nodes, struct exposition *to)
{
    json_auto_t *tenants = json_object();
    struct scrape scrape = {request, to, .tenants = tenants};
    bool is_complete = true;
    const char *tenant;
    const json_t *item;

    for_each_id (node_id, nodes)
        is_complete &= scrape_node(&scrape, node_id);
    json_object_foreach (tenants, tenant, item)
        expose_grants(to, item, tenant);
    /* The scrape goes on without a node, since that is when it is needed most. */
    request->http->problem = (struct problem){0};
    return is_complete;
}

int metrics_get(struct request *request)
{
    struct exposition exposition = {.metrics = metrics};
    json_auto_t *nodes = NULL;
    int all_answer = expose_server(request, &exposition);
    int r = MIN(all_answer, 0) ?: expose_catalog(request->db, &exposition);

    r = request_end(request, r ?: fanout_select(request, &nodes));
    if (r == 0)
        expose(&exposition, "berth_io_metrics_complete",
               expose_activity(request, nodes, &exposition) && all_answer, "%s", "");
    AUTO(close_fd) int fd = exposition_finish(&exposition);
    if (r < 0 || fd < 0)
        return r < 0 ? r : fd;
    return http_reply_file(request->http, "text/plain; version=0.0.4", move_fd(&fd));
}
