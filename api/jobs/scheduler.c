#include "api/jobs/scheduler.h"

#include <assert.h>

#include "api/catalog/outbox.h"
#include "api/core/node_shares.h"
#include "api/jobs/drain.h"
#include "api/jobs/failover.h"
#include "api/jobs/heartbeat.h"
#include "api/jobs/housekeeping.h"
#include "api/jobs/reconciler.h"
#include "api/nodes/reports.h"
#include "api/ops/moves.h"
#include "api/rest/nodes.h"
#include "common/log.h"

enum {
    TICK_MS = 250,
    ROUND_MS = 1000,
    HOUSEKEEPING_MS = 4000,
    LOOK_MS = 15000,
    ISOLATION_MS = 5000,
};

/* Keeps the health in lists fresh, and tells the operator of a missing node without a request. */
static void look_at_local_node(void *context, UNUSED const char *id)
{
    struct api *api = context;
    struct problem problem = {0};
    AUTO(node_visit_done) struct node_visit visit = node_visit_start(&api->node, &problem);

    node_look(&visit);
    if (!api->node.is_closing)
        catalog_transact(&api->catalog, node_record_local(api->catalog.db, &visit.status));
}

static void keep_house(void *context, UNUSED const char *id)
{
    struct api *api = context;

    while (housekeeping_run(api) && !latch_wait(&api->closing, monotonic_ms() + ROUND_MS))
        continue;
}

static void settle_shares(void *context, const char *tenant_id)
{
    struct problem problem = {0};
    AUTO(node_visit_done)
    struct node_visit visit = node_visit_start(&((struct api *)context)->node, &problem);

    visit.is_hurried = true;
    shares_settle(&visit, tenant_id);
}

enum {
    ALONE = 1 << 0,
    IN_CLUSTER = 1 << 1,
    LEADING = 1 << 2,
};

/* `select` gives the IDs to work on, and takes whether this is a cluster. Where there can be more
 * than threads, their order is random, so that none waits for ever. */
// clang-format off
static const struct duty {
    void (*work)(void *api, const char *id);
    unsigned conditions, interval_ms, most_threads;
    const char *select;
} all[] = {
    {look_at_local_node, ALONE, LOOK_MS, 1, "SELECT ''"},
    {keep_house, 0, HOUSEKEEPING_MS, 1, "SELECT ''"},
    {reconcile_node, 0, ROUND_MS, 16,
     "SELECT id FROM nodes n WHERE (reachable OR state = 'retired' OR NOT $1)"
     " AND EXISTS (SELECT 1 FROM changes WHERE node_id = n.id) ORDER BY random()"},
    {heartbeat_watch, IN_CLUSTER | LEADING, ROUND_MS, NODES_MAX, "SELECT id FROM nodes WHERE state <> 'retired'"},
    {settle_shares, IN_CLUSTER | LEADING, TICK_MS, 8, "SELECT id FROM tenants WHERE unbalanced ORDER BY random() LIMIT 64"},
    {handover_node, IN_CLUSTER | LEADING, TICK_MS, 8,
     "SELECT id FROM nodes n WHERE " HANDOVER_IS_DUE " AND EXISTS (SELECT 1 FROM pools p"
     " JOIN volumes v ON v.node_id = p.node_id AND v.pool = p.name"
     " WHERE p.node_id = n.id AND shared_id IS NOT NULL) ORDER BY random()"},
    {handover_strays, IN_CLUSTER | LEADING, 2 * ROUND_MS, 32,
     "SELECT n.id FROM pools p JOIN nodes n ON n.id = p.node_id"
     " WHERE shared_id IS NOT NULL AND " HANDOVER_IS_STRANDED " ORDER BY random()"},
    {drain_node, IN_CLUSTER | LEADING, ROUND_MS, 1, "SELECT id FROM nodes WHERE state = 'draining' AND reachable ORDER BY random()"},
    {mover_run, LEADING, TICK_MS, 4,
     "SELECT id FROM moves m WHERE NOT is_copied AND NOT EXISTS (SELECT 1 FROM nodes"
     " WHERE id IN (from_node_id, to_node_id) AND $1 AND NOT reachable) ORDER BY copied_bytes DESC LIMIT 64"},
};
// clang-format on

static_assert(ARRAY_COUNT(all) <= DUTIES_MAX, "each has a crew");

struct round {
    uint64_t due_ms, generation;
    uint64_t reached_ms, abstains_until_ms;
    bool is_cluster;
};

/* It may be the leader that is cut off from the nodes. Returns 1 if this instance leads. */
static int settle_lead(struct api *api, struct sql_db *db, struct round *round)
{
    struct catalog *catalog = &api->catalog;
    uint64_t now_ms = monotonic_ms();

    if (!catalog_has_role(catalog, CATALOG_LEADER)) {
        round->reached_ms = now_ms;
        return now_ms < round->abstains_until_ms ? 0 : catalog_try_role(catalog, CATALOG_LEADER);
    }
    int r = round->is_cluster
                ? catalog_has_row(
                      db, "SELECT 1 FROM nodes WHERE reachable OR trouble IS NOT NULL LIMIT 1")
                : 1;
    if (r != 0)
        round->reached_ms = now_ms;
    if (now_ms - round->reached_ms < ISOLATION_MS || catalog_has_other_instance(catalog, 0) <= 0)
        return MIN(r, 0) ?: 1;
    round->abstains_until_ms = now_ms + ISOLATION_MS;
    return catalog_leave_role(catalog, CATALOG_LEADER);
}

static int begin_round(struct api *api, struct sql_db *db, struct round *round)
{
    int r = node_link_is_cluster(&api->node, db);

    round->is_cluster = r > 0;
    api->aged_generation = round->generation;
    r = MIN(r, 0) ?: change_last_generation(db, &round->generation)
            ?: catalog_has_row(db, "SELECT 1 WHERE " LINEAGE_AWAITS_NODES);
    api->roll_calls += r > 0;
    return MIN(r, 0) ?: settle_lead(api, db, round);
}

static bool is_due(uint64_t *next_ms, uint64_t interval_ms)
{
    if (monotonic_ms() < *next_ms)
        return false;
    *next_ms = monotonic_ms() + interval_ms;
    return true;
}

static void hire(struct api *api, const struct duty *duty, struct keyed_jobs *crew, bool is_cluster)
{
    json_auto_t *ids = NULL;

    catalog_transact(&api->catalog,
                     catalog_get_ids(api->catalog.db, &ids, duty->select, SQL_BOOL(is_cluster)));
    for_each_id (id, ids)
        keyed_jobs_start(crew, id);
}

static void take_turn(struct duties *duties, struct round *round)
{
    struct api *api = duties->api;

    if (is_due(&round->due_ms, ROUND_MS)) {
        bool leads = catalog_transact(&api->catalog, begin_round(api, api->catalog.db, round)) > 0;

        if (atomic_exchange(&api->is_leader, leads) != leads && api->catalog.is_shared)
            log_info("this instance %s the leader", leads ? "is" : "is no longer");
    }
    unsigned given = (round->is_cluster ? IN_CLUSTER : ALONE) | (api->is_leader ? LEADING : 0);
    for (size_t i = 0; i < ARRAY_COUNT(all); i++) {
        if (!(all[i].conditions & ~given) && is_due(&duties->due_ms[i], all[i].interval_ms))
            hire(api, &all[i], &duties->crews[i], round->is_cluster);
    }
}

static void *run(void *argument)
{
    struct duties *duties = argument;
    struct round round = {0};

    do
        take_turn(duties, &round);
    while (!latch_wait(&duties->api->closing,
                       monotonic_ms() + (round.is_cluster ? TICK_MS : ROUND_MS)));
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        keyed_jobs_join_all(&duties->crews[i]);
    return NULL;
}

int duties_start(struct duties *duties, struct api *api)
{
    *duties = (struct duties){.api = api};
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        keyed_jobs_init(&duties->crews[i], all[i].work, api, all[i].most_threads);
    return -pthread_create(&duties->thread, NULL, run, duties);
}

void duties_stop(struct duties *duties)
{
    pthread_join(duties->thread, NULL);
}
