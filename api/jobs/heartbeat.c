#include "api/jobs/heartbeat.h"

#include "api/catalog/nodes.h"
#include "api/core/node_shares.h"
#include "api/nodes/cluster_key.h"
#include "api/nodes/reports.h"
#include "api/ops/metering.h"
#include "common/log_limit.h"
#include "quota/shares_json.h"

enum {
    BEAT_MS = 1000,
    REFRESH_MS = 60 * 1000,
    REFRESH_TIMEOUT_MS = 3 * 1000,
    FREE_SPACE_STEPS = 64,
};

struct watch {
    struct service *service;
    struct storage_node node;
    struct http_connection line;
    uint64_t silent_since_ms, refresh_ms;

    /* What was last recorded in the catalog. */
    json_t *report, *demands;
    unsigned recheck_count;
};

static bool pool_differs(json_t *pool, json_t *known)
{
    json_int_t now = json_integer_value(json_object_get(pool, "free_bytes"));
    json_int_t then = json_integer_value(json_object_get(known, "free_bytes"));
    json_auto_t *rest = json_copy(pool);

    /* The total of a Ceph pool wavers with what is free. */
    json_object_set(rest, "free_bytes", json_object_get(known, "free_bytes"));
    json_object_set(rest, "total_bytes", json_object_get(known, "total_bytes"));
    return llabs(now - then) > MIN(now, then) / FREE_SPACE_STEPS || !json_equal(rest, known);
}

static bool report_differs(json_t *report, json_t *known)
{
    json_t *pools = json_object_get(report, "pools"),
           *known_pools = json_object_get(known, "pools");
    json_auto_t *rest = json_copy(report);

    for (size_t i = 0; i < json_array_size(pools); i++) {
        if (pool_differs(json_array_get(pools, i), json_array_get(known_pools, i)))
            return true;
    }
    for (const char *const *key = LIST("pools", "generation", "demands"); *key; key++)
        json_object_set(rest, *key, json_object_get(known, *key));
    return json_array_size(pools) != json_array_size(known_pools) || !json_equal(rest, known);
}

static json_t *find_new_demands(const struct watch *watch, json_t *demands)
{
    json_t *news = json_object(), *reported;
    const char *tenant_id;

    json_object_foreach (demands, tenant_id, reported) {
        const json_t *recorded = json_object_get(watch->demands, tenant_id);
        const struct demand now = demand_from_json(reported), then = demand_from_json(recorded);

        if (!recorded || demand_differs(&now, &then))
            json_object_set(news, tenant_id, reported);
    }
    return news;
}

/* -ECANCELED if the watch is over. */
static int reload(struct watch *watch, struct sql_db *db)
{
    struct storage_node node;
    int r = nodes_load(db, watch->node.id, &node);

    if (r < 0)
        return r;
    watch->node = node;
    return node.state == NODE_RETIRED || !catalog_has_role(&watch->service->catalog, CATALOG_LEADER)
               ? -ECANCELED
               : 0;
}

static int record_status(struct watch *watch, struct sql_db *db, const struct node_status *status)
{
    struct storage_node *node = &watch->node;
    int freshness = status->protocol ? freshness_check(db, status->id, &status->history, false)
                                     : FRESHNESS_FOREIGN;
    const char *reason = status->protocol ? NODE_MISMATCHED : NODE_INCOMPATIBLE;

    if (freshness < 0)
        return freshness;
    if (freshness == FRESHNESS_CURRENT && !node->reachable)
        log_info("the node %s answers", node->id);
    if (freshness != FRESHNESS_CURRENT && !*node->out_of_service_reason)
        log_error("the node %s is out of service: %s", node->id,
                  status->protocol
                      ? "it does not match the catalog; if one of them has been restored, run "
                        "`berthctl backup adopt`"
                      : "it speaks no protocol of this berth-api; upgrade the older of the two");
    node->reachable = freshness == FRESHNESS_CURRENT;
    return report_record(db, status, node->reachable ? NULL : reason);
}

static int record(struct watch *watch, struct sql_db *db, const struct node_status *status,
                  json_t *demands)
{
    const json_t *demand;
    const char *tenant_id;
    int r = reload(watch, db) ?: status ? record_status(watch, db, status) : 0;

    json_object_foreach (demands, tenant_id, demand)
        r = r ?: node_shares_note_demand(db, tenant_id, watch->node.id, demand);
    return r;
}

static void forget(struct watch *watch)
{
    json_decref(watch->report);
    watch->report = NULL;
    json_object_clear(watch->demands);
}

static int take_answer(struct watch *watch, const struct node_status *status,
                       unsigned recheck_count)
{
    struct catalog *catalog = &watch->service->catalog;
    bool is_news = !watch->report || !watch->node.reachable ||
                   recheck_count != watch->recheck_count ||
                   report_differs(status->report, watch->report);
    json_auto_t *demands = find_new_demands(watch, json_object_get(status->report, "demands"));

    watch->silent_since_ms = 0;
    if (!is_news && !json_object_size(demands))
        return 0;
    int r = catalog_write(catalog, record(watch, db, is_news ? status : NULL, demands));
    if (r == 0 && is_news) {
        json_decref(watch->report);
        watch->report = json_incref(status->report);
        watch->recheck_count = recheck_count;
    }
    if (r == 0)
        json_object_update(watch->demands, demands);
    return r;
}

/* If this instance lacks the cluster's key, the silence is its own fault, and no node is given up.
 */
static int record_silence(struct watch *watch, struct sql_db *db, bool is_overdue,
                          struct error *error)
{
    int r = reload(watch, db);

    if (r < 0 || !is_overdue)
        return r;
    r = cluster_key_check(db, watch->service->nodes.key_file, error);
    if (r < 0 && log_limit_allows("the cluster's key"))
        log_error("%s", error->text);
    return r ?: report_record_silence(db, watch->node.id);
}

static int take_silence(struct watch *watch, uint64_t began_ms, unsigned timeout_ms,
                        struct error *error)
{
    struct catalog *catalog = &watch->service->catalog;

    watch->silent_since_ms = watch->silent_since_ms ?: began_ms;
    bool is_overdue = monotonic_ms() - watch->silent_since_ms >= timeout_ms;
    forget(watch);
    int r = catalog_write(catalog, record_silence(watch, db, is_overdue, error));
    if (r > 0)
        log_warning("the node %s does not answer: %s", watch->node.id, error->text);
    return r;
}

/* Saves the node's counts of IO, so that little is lost to billing if it dies. The next status is
 * then recorded even if it has not changed. */
static void refresh(struct watch *watch)
{
    struct problem problem = {0};
    AUTO(node_calls_done)
    struct node_calls calls = node_calls_start(&watch->service->nodes, &problem);

    calls.deadline_ms = monotonic_ms() + REFRESH_TIMEOUT_MS;
    metering_collect_all(&calls, watch->node.id);
    forget(watch);
    watch->refresh_ms = monotonic_ms() + REFRESH_MS;
}

static int beat(struct watch *watch, uint64_t began_ms)
{
    struct service *service = watch->service;
    AUTO(node_status_done) struct node_status status = {0};
    unsigned recheck_count = service->recheck_count,
             timeout_ms = service_node_timeout_seconds(service) * 1000;
    const struct http_call call = {"", "POST", "/v1/heartbeat",
                                   .timeout_ms = service->nodes.silence_max_ms,
                                   .connection = &watch->line};
    struct error error;

    if (node_fetch_status(&service->nodes, &watch->node, call, &status, &error) < 0)
        return service->nodes.is_closing ? -ECANCELED
                                         : take_silence(watch, began_ms, timeout_ms, &error);
    if (began_ms >= watch->refresh_ms)
        refresh(watch);
    return take_answer(watch, &status, recheck_count);
}

void heartbeat_watch(void *context, const char *node_id)
{
    struct service *service = context;
    struct watch watch = {service, .demands = json_object()};
    int r = catalog_read(&service->catalog, nodes_load(db, node_id, &watch.node));
    uint16_t offset;

    /* Without an offset, all nodes would be refreshed at the same moment. */
    random_bytes(&offset, sizeof(offset));
    watch.refresh_ms = monotonic_ms() + offset % REFRESH_MS;
    for (uint64_t began_ms = 0;
         r == 0 && service->is_leader && !latch_wait(&service->closing, began_ms + BEAT_MS);) {
        began_ms = monotonic_ms();
        r = beat(&watch, began_ms) == -ECANCELED;
    }
    http_connection_close(&watch.line);
    json_decref(watch.report);
    json_decref(watch.demands);
}
