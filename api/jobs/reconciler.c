#include "api/jobs/reconciler.h"

#include <errno.h>

#include "api/catalog/outbox.h"
#include "api/core/push.h"
#include "common/log.h"

enum {
    FIRST_PAUSE_MS = 2000,
    LONGEST_PAUSE_MS = 8000,
};

/* Each instance finishes its own changes, since only it knows whether a request is still at work on
 * them, and those of instances that have gone. */
static bool is_in_other_hands(struct api *api, const struct change *change)
{
    struct catalog *catalog = &api->catalog;

    return owners_include(&api->owners, change->object_id) ||
           (change->db_session &&
            catalog_transact(catalog, catalog_has_other_instance(catalog, change->db_session)));
}

/* Returns whether the node refused the change, which repeating it soon is unlikely to cure. */
static bool reconcile_one(struct api *api, const struct change *change)
{
    struct problem problem = {0};
    AUTO(node_visit_done) struct node_visit visit = node_visit_start(&api->node, &problem);

    if (is_in_other_hands(api, change))
        return false;
    /* One stalled object must not hold up the others; the next round asks again. */
    visit.is_hurried = true;
    int r = push_to(&visit, change->node_id, change->object_id);
    if (r == 0)
        log_info("completed the %s of %s", change->deleted ? "deletion" : "change",
                 change->object_id);
    if (push_was_refused(r) && !change->deleted)
        push_undo(&visit, change->object_id);
    return push_was_refused(r) || r == -ESTALE;
}

bool reconcile(struct api *api, const char *node_id, uint64_t after, uint64_t until)
{
    struct catalog *catalog = &api->catalog;
    struct change change = {.generation = after};
    bool was_refused = false;

    while (!api->node.is_closing &&
           catalog_transact(catalog, change_find_next(catalog->db, node_id, change.generation,
                                                      until, &change)) == 0)
        was_refused |= reconcile_one(api, &change);
    return was_refused;
}

void reconcile_node(void *context, const char *node_id)
{
    struct api *api = context;
    uint64_t pause_ms = FIRST_PAUSE_MS;

    while (reconcile(api, node_id, 0, api->aged_generation) &&
           !latch_wait(&api->closing, monotonic_ms() + pause_ms) && pause_ms < LONGEST_PAUSE_MS)
        pause_ms *= 2;
}
