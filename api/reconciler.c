#include "api/reconciler.h"

#include "api/changes.h"
#include "api/housekeeping.h"
#include "api/nodes.h"
#include "api/push.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 8000,
    HOUSEKEEPING_MS = 4000,
    LOOK_MS = 15000,
};

/* Returns whether the node refused the change, which repeating it soon is unlikely to cure. */
static bool reconcile(struct reconciler *reconciler, const struct change *change)
{
    struct problem problem = {0};
    AUTO(node_visit_done)
    struct node_visit visit = node_visit_start(&reconciler->api->node, &problem);

    if (owners_include(&reconciler->api->owners, change->object_id))
        return false;
    /* One stalled object must not hold up the others; the next round asks again. */
    visit.is_hurried = true;
    int r = push_object(&reconciler->api->catalog, &visit, change->object_id);
    if (r == 0)
        log_info("completed the %s of %s", change->deleted ? "deletion" : "change",
                 change->object_id);
    if (push_was_refused(r) && !change->deleted)
        push_undo(&reconciler->api->catalog, &visit, change->object_id);
    return push_was_refused(r) || r == -ESTALE;
}

/* Oldest first, and past any that fail. Returns whether the node refused one. */
static bool reconcile_until(struct reconciler *reconciler, uint64_t generation)
{
    struct catalog *catalog = &reconciler->api->catalog;
    struct change change = {.generation = 0};
    bool was_refused = false;

    while (!reconciler->api->node.is_closing &&
           catalog_transact(
               catalog, change_find_next(catalog->db, change.generation, generation, &change)) == 0)
        was_refused |= reconcile(reconciler, &change);
    return was_refused;
}

/* Returns false once it is time to stop. */
static bool pause_for(struct reconciler *reconciler, uint64_t pause_ms)
{
    struct timespec until = timespec_from_ms(monotonic_ms() + pause_ms);

    return sem_clockwait(&reconciler->stop, CLOCK_MONOTONIC, &until) < 0;
}

/* Keeps the health in lists fresh, and tells the operator of a missing node without a request. */
static void look_at_node(struct api *api)
{
    struct problem problem = {0};
    AUTO(node_visit_done) struct node_visit visit = node_visit_start(&api->node, &problem);

    node_look(&visit);
    if (!api->node.is_closing)
        catalog_transact(&api->catalog, nodes_record(api->catalog.db, &visit.status));
}

static bool is_due(uint64_t *next_ms, uint64_t interval_ms)
{
    if (monotonic_ms() < *next_ms)
        return false;
    *next_ms = monotonic_ms() + interval_ms;
    return true;
}

/* A round takes only the changes from before its pause, and so leaves a request the time to push
 * its own. */
static void *run(void *argument)
{
    struct reconciler *reconciler = argument;
    struct api *api = reconciler->api;
    uint64_t pause_ms = PAUSE_MS, generation = 0, look_ms = 0, housekeeping_ms = 0;

    for (;;) {
        if (is_due(&look_ms, LOOK_MS))
            look_at_node(api);
        if (is_due(&housekeeping_ms, HOUSEKEEPING_MS) && housekeeping_run(api))
            housekeeping_ms = 0;
        catalog_transact(&api->catalog, change_last_generation(api->catalog.db, &generation));
        if (!pause_for(reconciler, pause_ms))
            return NULL;
        bool was_refused = reconcile_until(reconciler, generation);
        pause_ms = was_refused ? MIN(2 * pause_ms, LONGEST_PAUSE_MS) : PAUSE_MS;
    }
}

int reconciler_start(struct reconciler *reconciler, struct api *api)
{
    *reconciler = (struct reconciler){.api = api};
    sem_init(&reconciler->stop, 0, 0);
    return -pthread_create(&reconciler->thread, NULL, run, reconciler);
}

void reconciler_stop(struct reconciler *reconciler)
{
    sem_post(&reconciler->stop);
    pthread_join(reconciler->thread, NULL);
    sem_destroy(&reconciler->stop);
}
