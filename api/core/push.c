#include "api/core/push.h"

#include <stdio.h>
#include <sys/param.h>

#include "api/catalog/audit.h"
#include "api/core/lifecycle.h"
#include "api/nodes/messages.h"
#include "common/clock.h"

enum {
    /* Long enough for the same change from another thread to end, and shorter than a fence that
     * has stalled, which is therefore not sent twice. */
    BUSY_PATIENCE_MS = 5000,
    BUSY_PAUSE_MS = 25,
    PREREQUISITES_MAX = 64,
};

/* An object, and its node or NULL as change_find() takes it. */
struct target {
    const char *node_id, *id;
};

/* -ERESTART if another change has taken its place, 1 if it is done with or a tombstone has
 * replaced its state, else 0. */
static int is_overtaken(struct sql_db *db, struct target target, const struct change *change)
{
    struct change current;
    int r = change_find(db, target.node_id, target.id, &current);

    if (r < 0)
        return r == -ENOENT ? 1 : r;
    if (current.generation == change->generation)
        return 0;
    return current.deleted && !change->deleted ? 1 : -ERESTART;
}

/* What is to be done next for a target. */
struct step {
    struct change change;
    struct change prerequisite; /* with a generation of 0 if there is none */
    json_t *message;            /* NULL until the node has been reached, and has vouched */
};

static void step_done(struct step *step)
{
    json_decref(step->message);
}

/* -ENOENT if nothing is left to do. A retired node will never answer, and nothing waits for it. */
static int find_step(struct node_visit *visit, struct sql_db *db, struct target target,
                     struct step *step)
{
    struct node_place place;
    int r = change_find(db, target.node_id, target.id, &step->change)
                ?: node_place_load(visit->link, db, step->change.node_id, &place);

    if (r != 0)
        return r;
    if (place.is_retired)
        return lifecycle_confirm(db, &step->change, NULL) ?: 1;
    r = lifecycle_prerequisite(db, &step->change, &step->prerequisite);
    if (r != -ENOENT)
        return r;
    if (place.is_checked)
        return message_for(db, &step->change, &step->message);
    node_visit_forget(visit);
    return 0;
}

static int send_step(struct node_visit *visit, const struct step *step)
{
    struct catalog *catalog = visit->link->catalog;
    const char *id = step->change.object_id;
    json_auto_t *reply = NULL;
    char path[64];

    if (!step->message)
        return node_reach(visit, step->change.node_id) ?: -ERESTART;
    if (visit->is_hurried && json_object_set_new(step->message, "wait", json_false()) < 0)
        return -ENOMEM;
    snprintf(path, sizeof(path), "/v1/%s/%s", message_collection(id), id);
    int r = node_call(visit, step->change.node_id, "PUT", path, step->message, &reply);
    if (r == 0)
        return catalog_transact(catalog, lifecycle_confirm(catalog->db, &step->change, reply));
    if (r == -EINPROGRESS)
        catalog_transact(catalog, lifecycle_note_progress(catalog->db, id, visit->percent));
    return r;
}

static int push_patiently(struct node_visit *visit, struct target target, unsigned *steps_left);

// NOLINTBEGIN(misc-no-recursion): prerequisites have their own, down to a policy
static int push_prerequisite(struct node_visit *visit, const struct step *step,
                             unsigned *steps_left)
{
    const struct change *first = &step->prerequisite;
    int r = *steps_left ? 0 : node_fail_busy(visit);

    if (r < 0)
        return r;
    --*steps_left;
    r = push_patiently(visit, (struct target){first->node_id, first->object_id}, steps_left);
    /* That says nothing of a volume's own change, which the node may have begun. */
    if (push_was_refused(r) && !id_is_valid(step->change.object_id, "att"))
        return -EXDEV;
    return r == -EAGAIN ? -EXDEV : r ?: -ERESTART;
}

static int push_once(struct node_visit *visit, struct target target, unsigned *steps_left)
{
    struct catalog *catalog = visit->link->catalog;
    AUTO(step_done) struct step step = {0};
    int r = catalog_transact(catalog, find_step(visit, catalog->db, target, &step));

    if (r != 0)
        return r == -ENOENT ? 0 : MIN(r, 0);
    r = step.prerequisite.generation ? push_prerequisite(visit, &step, steps_left)
                                     : send_step(visit, &step);
    if (r == 0 || r == -ERESTART)
        return r;
    int overtaken = catalog_transact(catalog, is_overtaken(catalog->db, target, &step.change));
    /* A newer state says all that this one did, and so has to be confirmed in its place. */
    if (overtaken == -ERESTART)
        return overtaken;
    return overtaken == 1 ? 0 : r;
}

/* -EXDEV is a prerequisite that has had its time already. */
static int push_patiently(struct node_visit *visit, struct target target, unsigned *steps_left)
{
    const struct timespec pause = timespec_from_ms(BUSY_PAUSE_MS);
    uint64_t until_ms = visit->is_hurried ? 0 : monotonic_ms() + BUSY_PATIENCE_MS;
    int r;

    while ((r = push_once(visit, target, steps_left)) == -ERESTART ||
           (r == -EAGAIN && monotonic_ms() < until_ms)) {
        if (r == -EAGAIN)
            nanosleep(&pause, NULL);
    }
    return r == -EXDEV ? -EAGAIN : r;
}
// NOLINTEND(misc-no-recursion)

int push_to(struct node_visit *visit, const char *node_id, const char *id)
{
    unsigned steps_left = PREREQUISITES_MAX;

    return push_patiently(visit, (struct target){node_id, id}, &steps_left);
}

int push_to_holders(struct node_visit *visit, const char *id)
{
    struct catalog *catalog = visit->link->catalog;
    struct problem failure = {0};
    json_auto_t *nodes = NULL;
    int result = catalog_transact(
        catalog, catalog_get_ids(catalog->db, &nodes,
                                 "SELECT node_id FROM changes JOIN nodes n ON n.id = node_id"
                                 " WHERE object_id = $1 AND reachable ORDER BY generation",
                                 SQL_TEXT(id)));

    for_each_id (node_id, nodes) {
        int r = push_to(visit, node_id, id);

        if (r < 0 && result == 0) {
            result = r;
            failure = *visit->problem;
        }
    }
    *visit->problem = failure;
    return result ?: (int)json_array_size(nodes);
}

int push_session_end(struct node_visit *visit, const char *attachment_id)
{
    struct catalog *catalog = visit->link->catalog;
    char session_id[ID_SIZE];
    int r =
        catalog_transact(catalog, lifecycle_ended_session(catalog->db, attachment_id, session_id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return push_object(visit, session_id);
}

/* A request that fails is in the audit trail already. */
static int undo(struct sql_db *db, const struct node_visit *visit, const char *id)
{
    const char *code = visit->problem->code ?: "internal_error";
    int r = lifecycle_undo_creation(db, id);

    if (r == 0)
        r = lifecycle_undo_change(db, id, code);
    if (r > 0 && visit->is_hurried)
        r = audit_record_own(db, "undo", id, code);
    return MIN(r, 0);
}

void push_undo(struct node_visit *visit, const char *id)
{
    struct catalog *catalog = visit->link->catalog;
    struct problem cause = *visit->problem;

    if (catalog_transact(catalog, undo(catalog->db, visit, id)) == 0 && push_object(visit, id) == 0)
        push_session_end(visit, id);
    *visit->problem = cause;
}
