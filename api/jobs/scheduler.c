#include "api/jobs/scheduler.h"

#include <assert.h>

#include "api/catalog/header.h"
#include "api/catalog/moves.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/tenants.h"
#include "api/catalog/views/failover_groups.h"
#include "api/core/push.h"
#include "api/jobs/drain.h"
#include "api/jobs/failover.h"
#include "api/jobs/heartbeat.h"
#include "api/jobs/housekeeping.h"
#include "api/jobs/move_copy.h"
#include "api/jobs/reconciler.h"
#include "api/nodes/reports.h"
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
    struct service *service = context;
    struct problem problem = {0};
    AUTO(node_calls_done) struct node_calls calls = node_calls_start(&service->nodes, &problem);

    node_look(&calls);
    if (!service->nodes.is_closing)
        catalog_write(&service->catalog, report_record_local(db, &calls.status));
}

static void keep_house(void *context, UNUSED const char *id)
{
    struct service *service = context;

    while (housekeeping_run(service) && !latch_wait(&service->closing, monotonic_ms() + ROUND_MS))
        continue;
}

static void divide_shares(void *context, const char *tenant_id)
{
    struct service *service = context;
    struct problem problem = {0};
    AUTO(node_calls_done) struct node_calls calls = node_calls_start(&service->nodes, &problem);

    calls.is_nonblocking = true;
    push_shares(&calls, tenant_id);
}

static int list_watched_nodes(struct sql_db *db, json_t **ids)
{
    return nodes_list(db, NODES_NOT_RETIRED, ids);
}

static int list_draining_nodes(struct sql_db *db, json_t **ids)
{
    return nodes_list(db, NODES_DRAINING, ids);
}

enum condition {
    ALONE = 1 << 0,
    IN_CLUSTER = 1 << 1,
    LEADING = 1 << 2,
    LEADING_CLUSTER = LEADING | IN_CLUSTER,
};

/* A kind of job without a list has one job, with an empty ID. */
static const struct job_kind {
    void (*run)(void *service, const char *id);
    unsigned conditions, interval_ms, most_threads;
    int (*list)(struct sql_db *db, json_t **ids);
    int (*list_in_reach)(struct sql_db *db, bool is_cluster, json_t **ids);
} kinds[] = {
    {look_at_local_node, ALONE, LOOK_MS, .most_threads = 1},
    {keep_house, 0, HOUSEKEEPING_MS, .most_threads = 1},
    {reconcile_node, 0, ROUND_MS, 16, .list_in_reach = outbox_list_nodes},
    {heartbeat_watch, LEADING_CLUSTER, ROUND_MS, NODES_MAX, .list = list_watched_nodes},
    {divide_shares, LEADING_CLUSTER, TICK_MS, 8, .list = tenants_list_unbalanced},
    {fail_over_node, LEADING_CLUSTER, TICK_MS, 8, .list = failover_list_leaving_nodes},
    {fail_over_stranded, LEADING_CLUSTER, 2 * ROUND_MS, 32, .list = failover_list_impaired_nodes},
    {drain_node, LEADING_CLUSTER, ROUND_MS, 1, .list = list_draining_nodes},
    {move_copy, LEADING, TICK_MS, MOVES_COPIED_MAX, .list_in_reach = moves_list_copyable},
};

static_assert(ARRAY_COUNT(kinds) <= JOB_KINDS_MAX, "each kind has its jobs");

struct round {
    uint64_t due_ms, generation;
    uint64_t reached_ms, abstains_until_ms;
    bool is_cluster;
};

/* Returns 1 if this instance leads. A leader that reaches no node steps down for a while, since it
 * may be the one that is cut off. */
static int settle_lead(struct catalog *catalog, struct sql_db *db, struct round *round)
{
    uint64_t now_ms = monotonic_ms();

    if (!catalog_has_role(catalog, CATALOG_LEADER)) {
        round->reached_ms = now_ms;
        return now_ms < round->abstains_until_ms ? 0 : catalog_try_role(catalog, CATALOG_LEADER);
    }
    int r = round->is_cluster ? nodes_exist(db, NODES_ANSWERING) : 1;
    if (r != 0)
        round->reached_ms = now_ms;
    if (now_ms - round->reached_ms < ISOLATION_MS || catalog_has_other_instance(catalog, 0) <= 0)
        return MIN(r, 0) ?: 1;
    round->abstains_until_ms = now_ms + ISOLATION_MS;
    return catalog_leave_role(catalog, CATALOG_LEADER);
}

static int begin_round(struct service *service, struct sql_db *db, struct round *round)
{
    struct catalog_header header = {.generation = round->generation};
    int r = node_client_is_cluster(&service->nodes, db);

    round->is_cluster = r > 0;
    service->aged_generation = round->generation;
    r = MIN(r, 0) ?: header_load(db, &header) ?: freshness_awaits_nodes(db);
    round->generation = header.generation;
    service->recheck_count += r > 0;
    return MIN(r, 0) ?: settle_lead(&service->catalog, db, round);
}

static bool is_due(uint64_t *next_ms, uint64_t interval_ms)
{
    if (monotonic_ms() < *next_ms)
        return false;
    *next_ms = monotonic_ms() + interval_ms;
    return true;
}

static void start_jobs(struct service *service, const struct job_kind *kind,
                       struct keyed_jobs *jobs, bool is_cluster)
{
    json_auto_t *ids = NULL;

    if (kind->list || kind->list_in_reach)
        catalog_read(&service->catalog,
                     kind->list ? kind->list(db, &ids) : kind->list_in_reach(db, is_cluster, &ids));
    else
        keyed_jobs_start(jobs, "");
    for_each_id (id, ids)
        keyed_jobs_start(jobs, id);
}

static void tick(struct job_scheduler *scheduler, struct round *round)
{
    struct service *service = scheduler->service;

    if (is_due(&round->due_ms, ROUND_MS)) {
        bool leads = catalog_write(&service->catalog, begin_round(service, db, round)) > 0;

        if (atomic_exchange(&service->is_leader, leads) != leads && service->catalog.is_shared)
            log_info("this instance %s the leader", leads ? "is" : "is no longer");
    }
    unsigned given = (round->is_cluster ? IN_CLUSTER : ALONE) | (service->is_leader ? LEADING : 0);
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        if (!(kinds[i].conditions & ~given) && is_due(&scheduler->due_ms[i], kinds[i].interval_ms))
            start_jobs(service, &kinds[i], &scheduler->jobs[i], round->is_cluster);
    }
}

static void *run(void *argument)
{
    struct job_scheduler *scheduler = argument;
    struct round round = {0};

    do
        tick(scheduler, &round);
    while (!latch_wait(&scheduler->service->closing,
                       monotonic_ms() + (round.is_cluster ? TICK_MS : ROUND_MS)));
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        keyed_jobs_join_all(&scheduler->jobs[i]);
    return NULL;
}

int job_scheduler_start(struct job_scheduler *scheduler, struct service *service)
{
    *scheduler = (struct job_scheduler){.service = service};
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        keyed_jobs_init(&scheduler->jobs[i], kinds[i].run, service, kinds[i].most_threads);
    return -pthread_create(&scheduler->thread, NULL, run, scheduler);
}

void job_scheduler_stop(struct job_scheduler *scheduler)
{
    pthread_join(scheduler->thread, NULL);
}
