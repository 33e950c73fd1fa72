#include "api/jobs/reconciler.h"

#include "api/catalog/outbox.h"
#include "api/core/push.h"
#include "common/log.h"

enum {
    FIRST_PAUSE_MS = 2000,
    LONGEST_PAUSE_MS = 8000,
    BACKLOG = 32, /* changes of one tenant, above which those of others go ahead */
    OVERTAKING_MS = 1000,
};

/* Each instance finishes its own changes, since only it knows whether a request is still at work on
 * them. Any instance finishes those of an instance that has gone. */
static bool is_in_other_hands(struct service *service, const struct change *change)
{
    struct catalog *catalog = &service->catalog;

    return inflight_has(&service->inflight, change->object_id) ||
           (change->db_session &&
            catalog_write(catalog, catalog_has_other_instance(catalog, change->db_session)));
}

/* Returns whether the node refused the change, which repeating it soon is unlikely to cure. */
static bool reconcile_one(struct service *service, const struct change *change)
{
    struct problem problem = {0};
    AUTO(node_calls_done) struct node_calls calls = node_calls_start(&service->nodes, &problem);

    if (is_in_other_hands(service, change))
        return false;
    /* One stalled object must not hold up the others. The next round asks again. */
    calls.is_nonblocking = true;
    int r = push_to(&calls, change->node_id, change->object_id);
    if (r == 0)
        log_info("completed the %s of %s", change->deleted ? "deletion" : "change",
                 change->object_id);
    if (push_was_refused(r) && !change->deleted)
        push_undo(&calls, change->object_id);
    return push_was_refused(r) || r == -ESTALE;
}

static void let_quiet_tenants_overtake(struct service *service, const char *node_id, uint64_t after)
{
    uint64_t end_ms = monotonic_ms() + OVERTAKING_MS;
    json_auto_t *ids = NULL;
    struct change change;

    catalog_read(
        &service->catalog,
        outbox_list_of_quiet_tenants(db, node_id, after, service->aged_generation, BACKLOG, &ids));
    for_each_id (id, ids) {
        if (monotonic_ms() < end_ms &&
            catalog_read(&service->catalog, outbox_find(db, node_id, id, &change)) == 0 &&
            change.generation <= service->aged_generation)
            reconcile_one(service, &change);
    }
}

/* Overtaking gets at most half of the time, so that a backlog is still worked off. */
bool reconcile(struct service *service, const char *node_id, uint64_t after, uint64_t until)
{
    struct change change = {.generation = after};
    uint64_t count = 0, overtaking_due_ms = 0;
    bool was_refused = false;

    while (!service->nodes.is_closing &&
           catalog_read(&service->catalog,
                        outbox_find_next(db, node_id, change.generation, until, &change)) == 0) {
        was_refused |= reconcile_one(service, &change);
        if (node_id && ++count >= BACKLOG && monotonic_ms() >= overtaking_due_ms) {
            let_quiet_tenants_overtake(service, node_id, change.generation);
            overtaking_due_ms = monotonic_ms() + OVERTAKING_MS;
        }
    }
    return was_refused;
}

void reconcile_node(void *context, const char *node_id)
{
    struct service *service = context;
    uint64_t pause_ms = FIRST_PAUSE_MS;

    while (reconcile(service, node_id, 0, service->aged_generation) &&
           !latch_wait(&service->closing, monotonic_ms() + pause_ms) && pause_ms < LONGEST_PAUSE_MS)
        pause_ms *= 2;
}
