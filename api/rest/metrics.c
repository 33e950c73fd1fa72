#include <assert.h>

#include "api/catalog/nodes.h"
#include "api/catalog/pools.h"
#include "api/catalog/run_time.h"
#include "api/catalog/tenants.h"
#include "api/catalog/views/statistics.h"
#include "api/ops/fanout.h"
#include "api/rest/handlers.h"
#include "api/rest/io_metrics.h"
#include "common/net/server_certificate.h"

// clang-format off
static const struct metric metrics[] = {
    {"berth_build_info", "gauge", "Always 1."},
    {"berth_api_requests_total", "counter", "Requests that had a route."},
    {"berth_api_request_duration_seconds", "histogram", "The time from a whole request to its answer."},
    {"berth_api_open_requests", "gauge", "Requests that wait for their turn or are under way."},
    {"berth_api_waiting_requests", "gauge", "Requests that wait for their turn."},
    {"berth_api_evicted_connections_total", "counter", "Idle connections that were closed to make room."},
    {"berth_api_trimmed_events_total", "counter", "Audit events that were removed before their time."},
    {"berth_api_certificate_expiry_timestamp_seconds", "gauge", "When the HTTPS certificate expires."},
    {"berth_catalog_mismatch", "gauge", "1 while the catalog is outdated, or is not the node's."},
    {"berth_catalog_full", "gauge", "1 while the catalog's disk is full."},
    {"berth_clock_skew_seconds", "gauge", "How far the clock is ahead of the time that has been seen to pass."},
    {"berth_unconfirmed_changes", "gauge", "Changes that a node has yet to confirm, apart from copies."},
    {"berth_oldest_unconfirmed_change", "gauge", "The serial number of the oldest of those, or 0."},
    {"berth_copies", "gauge", "Snapshots, clones, rollbacks and moves that are being copied."},
    {"berth_copies_progress_percent", "gauge", "The sum of their percentages."},
    {"berth_failed_volumes", "gauge", "Volumes that fail all IO."},
    {"berth_damaged_volumes", "gauge", "Volumes and snapshots whose data is gone, in whole or in part."},
    {"berth_lost_volumes", "gauge", "Volumes and snapshots that have been given up, and not yet deleted."},
    {"berth_stalled_volumes", "gauge", "Volumes whose pool has not answered for 5 s."},
    {"berth_rdma_path_up", "gauge", "1 if the node listens there, on a port that is up."},
    {"berth_tcp_path_up", "gauge", "1 if the node listens there for NVMe over TCP."},
    {"berth_node_up", "gauge", "1 if all storage nodes answer."},
    {"berth_node_reachable", "gauge", "1 if that node answers and is in service."},
    {"berth_node_database_full", "gauge", "1 while the disk of that node's database is full."},
    {"berth_worker_busy_seconds_total", "counter", "How long a worker has had work; polling does not count."},
    {"berth_worker_sessions", "gauge", "The sessions that a worker serves."},
    {"berth_worker_info", "gauge", "Always 1; the label has the CPUs that a worker may run on."},
    {"berth_io_metrics_complete", "gauge", "1 if this scrape has the IO of all tenants and volumes."},
    {"berth_pool_size_bytes", "gauge", "The size of the pool, or of its filesystem."},
    {"berth_pool_free_bytes", "gauge", "What is free in the pool."},
    {"berth_pool_provisioned_bytes", "gauge", "The sizes of all volumes and snapshots."},
    {"berth_pool_full", "gauge", "1 while writes that need space can fail."},
    {"berth_pool_refused_tenants", "gauge", "Tenants that may take no more of the pool, so that the others can."},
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

static void expose_plain(struct exposition *to, const char *name, double value)
{
    expose(to, name, value, "%s", "");
}

static int expose_counts(struct sql_db *db, struct exposition *to)
{
    struct statistics counts = {0};
    int r = statistics_load(db, &counts);

    expose_plain(to, "berth_unconfirmed_changes", counts.unconfirmed_changes);
    expose_plain(to, "berth_oldest_unconfirmed_change", counts.oldest_unconfirmed_change);
    expose_plain(to, "berth_copies", counts.copies);
    expose_plain(to, "berth_copies_progress_percent", counts.copies_percent);
    expose_plain(to, "berth_failed_volumes", counts.failed_volumes);
    expose_plain(to, "berth_damaged_volumes", counts.damaged_volumes);
    expose_plain(to, "berth_stalled_volumes", counts.stalled_volumes);
    expose_plain(to, "berth_lost_volumes", counts.lost_volumes);
    return r;
}

static int expose_pools(struct sql_db *db, struct exposition *to)
{
    AUTO(records_done) struct records pools = {0};
    char labels[NODE_TEXT_SIZE + 64];
    struct node_pool pool;
    int r = pools_select(db, NULL, &pools);

    while (r >= 0 && (r = records_next(&pools, &pool)) > 0) {
        snprintf(labels, sizeof(labels), "node=\"%s\",pool=\"%s\"", pool.node_id, pool.name);
        expose(to, "berth_pool_size_bytes", pool.total_bytes, "%s", labels);
        expose(to, "berth_pool_free_bytes", pool.free_bytes, "%s", labels);
        expose(to, "berth_pool_provisioned_bytes", (double)pool.thin_bytes + pool.thick_bytes, "%s",
               labels);
        expose(to, "berth_pool_full", pool.is_full, "%s", labels);
        expose(to, "berth_pool_refused_tenants", pool.refused_tenants, "%s", labels);
        expose(to, "berth_pool_healthy", text_equals(pool.health, "ok"), "%s", labels);
    }
    return r;
}

static int expose_quotas(struct sql_db *db, struct exposition *to)
{
    AUTO(records_done) struct records tenants = {0};
    struct tenant tenant;
    int r = tenants_select_all(db, &tenants);

    while (r >= 0 && (r = records_next(&tenants, &tenant)) > 0) {
        for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
            if (tenant.quota.of[key] != QUOTA_UNLIMITED)
                expose(to, "berth_tenant_quota", tenant.quota.of[key], QUOTA_LABELS, tenant.name,
                       quota_key_name(key));
            if (key < QUOTA_FIRST_OF_NODE)
                expose(to, "berth_tenant_used", tenant.used.of[key], QUOTA_LABELS, tenant.name,
                       quota_key_name(key));
        }
    }
    return r;
}

static void expose_paths(struct exposition *to, const struct storage_node *node,
                         enum protocol protocol)
{
    json_auto_t *paths = node_listeners(node, protocol);
    const char *metric =
        protocol_has(protocol, PROTOCOL_USES_RDMA) ? "berth_rdma_path_up" : "berth_tcp_path_up";

    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);

        expose(to, metric, json_is_true(json_object_get(path, "up")),
               "node=\"%s\",protocol=\"%s\",address=\"%s\"", node->id, protocol_names[protocol],
               json_optional_text(path, "address"));
    }
}

static void expose_node(struct exposition *to, const struct storage_node *node)
{
    expose(to, "berth_node_reachable", node->reachable, "node=\"%s\"", node->id);
    if (!node->reachable)
        return;
    expose(to, "berth_node_database_full", node->is_database_full, "node=\"%s\"", node->id);
    for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        if (protocol_has(protocol, PROTOCOL_HAS_QUEUES))
            expose_paths(to, node, protocol);
    }
}

/* Returns 1 if all nodes answer. */
static int expose_nodes(struct op *op, struct exposition *to, bool *has_mismatch)
{
    AUTO(records_done) struct records nodes = {0};
    struct storage_node node;
    size_t count = 0, reachable = 0;
    int r = nodes_select_monitored(op->db, op->is_cluster, &nodes);

    for (; r >= 0 && (r = records_next(&nodes, &node)) > 0; count++) {
        reachable += node.reachable;
        *has_mismatch |=
            (node.reachable || op->is_cluster) &&
            (node.unadopted || text_equals(node.out_of_service_reason, NODE_MISMATCHED));
        expose_node(to, &node);
    }
    return r ?: count && count == reachable;
}

static void expose_sharing(struct api *api, struct exposition *to)
{
    for (size_t i = 0; i < CALLER_CLASS_COUNT; i++) {
        struct caller_slots *slots = &api->service.callers.slots[i];
        unsigned open = turns_count_taken(&slots->open);
        unsigned under_way = turns_count_taken(&slots->reads) + turns_count_taken(&slots->changes);

        expose(to, "berth_api_open_requests", open, "callers=\"%s\"", caller_class_names[i]);
        expose(to, "berth_api_waiting_requests", open - MIN(under_way, open), "callers=\"%s\"",
               caller_class_names[i]);
    }
    expose_plain(to, "berth_api_evicted_connections_total", api->evictions);
    expose_plain(to, "berth_api_trimmed_events_total", api->service.trimmed_events);
}

/* Returns what expose_nodes() does. */
static int expose_server(struct request *request, struct exposition *to)
{
    struct op *op = &request->op;
    bool has_mismatch =
        freshness_is_mismatch(op->calls.status.id ? op->calls.freshness : freshness_read(op->db));
    int64_t skew_us;
    int all_answer = run_time_read_skew(op->db, &skew_us) ?: expose_nodes(op, to, &has_mismatch);
    int64_t skew_seconds = skew_us / US_PER_SECOND;

    expose(to, "berth_build_info", 1, "version=\"%s\"", BERTH_VERSION);
    expose_plain(to, "berth_node_up", all_answer > 0);
    expose_plain(to, "berth_catalog_mismatch", has_mismatch);
    expose_plain(to, "berth_catalog_full", catalog_is_full(op->catalog));
    expose_plain(to, "berth_clock_skew_seconds", skew_seconds);
    if (certificate_expiry())
        expose_plain(to, "berth_api_certificate_expiry_timestamp_seconds", certificate_expiry());
    expose_sharing(request->api, to);
    request_stats_expose(&request->api->stats, request->api->routes, to);
    return all_answer;
}

int get_metrics(struct request *request)
{
    struct exposition exposition = {.metrics = metrics};
    struct op *op = &request->op;
    json_auto_t *nodes = NULL;
    int all_answer = expose_server(request, &exposition);
    int r = MIN(all_answer, 0) ?: expose_counts(op->db, &exposition);

    r = r ?: expose_pools(op->db, &exposition) ?: expose_quotas(op->db, &exposition);
    r = op_end(op, r ?: fanout_select(op, "", &nodes));
    if (r == 0)
        expose_plain(&exposition, "berth_io_metrics_complete",
                     io_metrics_expose(op, nodes, &exposition) && all_answer);
    AUTO(close_fd) int fd = exposition_finish(&exposition);
    if (r < 0 || fd < 0)
        return r < 0 ? r : fd;
    return http_reply_file(request->http, "text/plain; version=0.0.4", move_fd(&fd));
}
