#include "api/jobs/heartbeat.h"

#include <errno.h>
#include <stdlib.h>

#include "api/core/node_shares.h"
#include "api/http/request.h"
#include "api/nodes/cluster_key.h"
#include "api/nodes/reports.h"
#include "api/ops/metering.h"
#include "common/log.h"
#include "quota/shares_json.h"

enum {
    BEAT_MS = 1000,
    REFRESH_MS = 60 * 1000,
    REFRESH_TIMEOUT_MS = 3 * 1000,
    FREE_SPACE_STEPS = 64,
};

struct watch {
    struct api *api;
    struct node_place place;
    struct http_connection line;
    uint64_t silent_since_ms, refresh_ms;
    struct log_limit complaints;

    /* As the catalog has them. */
    json_t *report, *demands;
    unsigned roll_call;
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
    struct node_place place;
    int r = node_place_load(&watch->api->node, db, watch->place.id, &place);

    if (r < 0)
        return r;
    watch->place = place;
    return place.is_retired || !catalog_has_role(&watch->api->catalog, CATALOG_LEADER) ? -ECANCELED
                                                                                       : 0;
}

static int record_status(struct watch *watch, struct sql_db *db, const struct node_status *status)
{
    const struct node_place *place = &watch->place;
    int lineage =
        status->protocol ? lineage_check(db, status->id, &status->history, false) : LINEAGE_FOREIGN;
    const char *trouble = status->protocol ? NODE_MISMATCHED : NODE_INCOMPATIBLE;

    if (lineage < 0)
        return lineage;
    if (lineage == LINEAGE_CURRENT && !place->is_reachable)
        log_info("the node %s answers", place->id);
    if (lineage != LINEAGE_CURRENT && !place->has_trouble)
        log_error("the node %s is out of service: %s", place->id,
                  status->protocol
                      ? "it does not match the catalog; if one of them has been restored, run "
                        "`berthctl backup adopt`"
                      : "it speaks no protocol of this berth-api; upgrade the older of the two");
    watch->place.is_reachable = lineage == LINEAGE_CURRENT;
    return node_record(db, status, lineage == LINEAGE_CURRENT ? NULL : trouble);
}

static int record(struct watch *watch, struct sql_db *db, const struct node_status *status,
                  json_t *demands)
{
    const json_t *demand;
    const char *tenant_id;
    int r = reload(watch, db) ?: status ? record_status(watch, db, status) : 0;

    json_object_foreach (demands, tenant_id, demand)
        r = r ?: shares_note_demand(db, tenant_id, watch->place.id, demand);
    return r;
}

static void forget(struct watch *watch)
{
    json_decref(watch->report);
    watch->report = NULL;
    json_object_clear(watch->demands);
}

static int take_answer(struct watch *watch, const struct node_status *status, unsigned roll_call)
{
    struct catalog *catalog = &watch->api->catalog;
    bool is_news = !watch->report || !watch->place.is_reachable || roll_call != watch->roll_call ||
                   report_differs(status->report, watch->report);
    json_auto_t *demands = find_new_demands(watch, json_object_get(status->report, "demands"));

    watch->silent_since_ms = 0;
    if (!is_news && !json_object_size(demands))
        return 0;
    int r = catalog_transact(catalog, record(watch, catalog->db, is_news ? status : NULL, demands));
    if (r == 0 && is_news) {
        json_decref(watch->report);
        watch->report = json_incref(status->report);
        watch->roll_call = roll_call;
    }
    if (r == 0)
        json_object_update(watch->demands, demands);
    return r;
}

/* Without the key, it is this instance that is at fault, and no node is to be given up. */
static int record_silence(struct watch *watch, struct sql_db *db, bool is_overdue,
                          struct error *error)
{
    int r = reload(watch, db);

    if (r < 0 || !is_overdue)
        return r;
    r = cluster_key_check(db, watch->api->node.key_file, error);
    if (r < 0 && log_limit_allows(&watch->complaints))
        log_error("%s", error->text);
    return r ?: node_record_silence(db, watch->place.id);
}

static int take_silence(struct watch *watch, uint64_t began_ms, unsigned timeout_ms,
                        struct error *error)
{
    struct catalog *catalog = &watch->api->catalog;

    watch->silent_since_ms = watch->silent_since_ms ?: began_ms;
    bool is_overdue = monotonic_ms() - watch->silent_since_ms >= timeout_ms;
    forget(watch);
    int r = catalog_transact(catalog, record_silence(watch, catalog->db, is_overdue, error));
    if (r > 0)
        log_warning("the node %s does not answer: %s", watch->place.id, error->text);
    return r;
}

/* So that little is lost to billing if the node dies. */
static void refresh(struct watch *watch)
{
    struct problem problem = {0};
    AUTO(node_visit_done) struct node_visit visit = node_visit_start(&watch->api->node, &problem);

    visit.deadline_ms = monotonic_ms() + REFRESH_TIMEOUT_MS;
    metering_collect_all(&visit, watch->place.id);
    forget(watch);
    watch->refresh_ms = monotonic_ms() + REFRESH_MS;
}

static int beat(struct watch *watch, uint64_t began_ms)
{
    struct api *api = watch->api;
    AUTO(node_status_done) struct node_status status = {0};
    unsigned roll_call = api->roll_calls,
             timeout_ms = MIN(api->options->node_timeout_seconds, 3600) * 1000;
    const struct http_call call = {"", "POST", "/v1/heartbeat",
                                   .timeout_ms = api->node.silence_max_ms,
                                   .connection = &watch->line};
    struct error error;

    if (node_fetch_status(&api->node, &watch->place, call, &status, &error) < 0)
        return api->node.is_closing ? -ECANCELED
                                    : take_silence(watch, began_ms, timeout_ms, &error);
    if (began_ms >= watch->refresh_ms)
        refresh(watch);
    return take_answer(watch, &status, roll_call);
}

void heartbeat_watch(void *context, const char *node_id)
{
    struct api *api = context;
    struct watch watch = {api, .demands = json_object()};
    int r = catalog_transact(&api->catalog,
                             node_place_load(&api->node, api->catalog.db, node_id, &watch.place));
    uint16_t offset;

    /* Or all nodes' work would fall into the same moment. */
    random_bytes(&offset, sizeof(offset));
    watch.refresh_ms = monotonic_ms() + offset % REFRESH_MS;
    for (uint64_t began_ms = 0;
         r == 0 && api->is_leader && !latch_wait(&api->closing, began_ms + BEAT_MS);) {
        began_ms = monotonic_ms();
        r = beat(&watch, began_ms) == -ECANCELED;
    }
    http_connection_close(&watch.line);
    json_decref(watch.report);
    json_decref(watch.demands);
}
