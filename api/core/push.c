#include "api/core/push.h"

#include "api/catalog/audit.h"
#include "api/catalog/nodes.h"
#include "api/catalog/sessions.h"
#include "api/core/lifecycle.h"
#include "api/core/node_shares.h"
#include "api/nodes/messages.h"
#include "common/clock.h"

enum {
    /* Long enough for another thread to finish the same change. Shorter than a fence that has
     * stalled, which is therefore not sent twice. */
    BUSY_TIMEOUT_MS = 5000,
    BUSY_PAUSE_MS = 25,
    PREREQUISITES_MAX = 64,
    SHARE_ROUNDS_MAX = 4,
};

/* An object, and its node or NULL, as outbox_find() takes them. */
struct target {
    const char *node_id, *id;
};

/* Returns -ERESTART if another change has taken this one's place. Returns 1 if the change has been
 * confirmed, or a tombstone has replaced it, and otherwise 0. */
static int is_overtaken(struct sql_db *db, struct target target, const struct change *change)
{
    struct change current;
    int r = outbox_find(db, target.node_id, target.id, &current);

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
    json_t *message;            /* NULL until the node has verified the catalog */
};

static void step_done(struct step *step)
{
    json_decref(step->message);
}

/* Returns -ENOENT or 1 if nothing is left to do. A retired node will never answer, so its changes
 * count as confirmed. */
static int find_step(struct node_calls *calls, struct sql_db *db, struct target target,
                     struct step *step)
{
    struct storage_node node;
    int r = outbox_find(db, target.node_id, target.id, &step->change)
                ?: must_exist(nodes_load(db, step->change.node_id, &node));

    if (r != 0)
        return r;
    if (node.state == NODE_RETIRED)
        return lifecycle_confirm(db, &step->change, NULL) ?: 1;
    r = outbox_find_prerequisite(db, &step->change, &step->prerequisite);
    if (r != -ENOENT)
        return r;
    if (node_is_verified(&node))
        return message_for(db, &step->change, &node, &step->message);
    node_calls_forget(calls);
    return 0;
}

static int send_step(struct node_calls *calls, const struct step *step)
{
    struct catalog *catalog = calls->client->catalog;
    const char *id = step->change.object_id;
    json_auto_t *reply = NULL;
    char path[64];

    if (!step->message)
        return node_reach(calls, step->change.node_id) ?: -ERESTART;
    if (calls->is_nonblocking && json_object_set_new(step->message, "wait", json_false()) < 0)
        return -ENOMEM;
    snprintf(path, sizeof(path), "/v1/%s/%s", kind_collection(kind_of(id)), id);
    int r = node_call(calls, step->change.node_id, "PUT", path, step->message, &reply);
    if (r == 0)
        return catalog_write(catalog, lifecycle_confirm(db, &step->change, reply));
    if (r == -EINPROGRESS)
        catalog_write(catalog, lifecycle_note_progress(db, id, calls->percent));
    return r;
}

static int push_with_retries(struct node_calls *calls, struct target target, unsigned *steps_left);

// NOLINTBEGIN(misc-no-recursion): prerequisites have their own, down to a policy
/* Returns -EXDEV if the prerequisite is held up, and has had its retries already. */
static int push_prerequisite(struct node_calls *calls, const struct step *step,
                             unsigned *steps_left)
{
    const struct change *first = &step->prerequisite;
    int r = *steps_left ? 0 : node_fail_busy(calls);

    if (r < 0)
        return r;
    --*steps_left;
    r = push_with_retries(calls, (struct target){first->node_id, first->object_id}, steps_left);
    /* The node has refused only the prerequisite. It may have begun the volume's own change, so
     * that must not be undone. */
    if (push_was_refused(r) && kind_of(step->change.object_id) != KIND_ATTACHMENT)
        return -EXDEV;
    return r == -EAGAIN ? -EXDEV : r ?: -ERESTART;
}

static int push_once(struct node_calls *calls, struct target target, unsigned *steps_left)
{
    struct catalog *catalog = calls->client->catalog;
    AUTO(step_done) struct step step = {0};
    int r = catalog_write(catalog, find_step(calls, db, target, &step));

    if (r != 0)
        return ignore_missing(MIN(r, 0));
    r = step.prerequisite.generation ? push_prerequisite(calls, &step, steps_left)
                                     : send_step(calls, &step);
    if (r == 0 || r == -ERESTART)
        return r;
    int overtaken = catalog_write(catalog, is_overtaken(db, target, &step.change));
    /* A newer change includes this one, and so has to be confirmed in its place. */
    if (overtaken == -ERESTART)
        return overtaken;
    return overtaken == 1 ? 0 : r;
}

static int push_with_retries(struct node_calls *calls, struct target target, unsigned *steps_left)
{
    const struct timespec pause = timespec_from_ms(BUSY_PAUSE_MS);
    uint64_t until_ms = calls->is_nonblocking ? 0 : monotonic_ms() + BUSY_TIMEOUT_MS;
    int r;

    while ((r = push_once(calls, target, steps_left)) == -ERESTART ||
           (r == -EAGAIN && monotonic_ms() < until_ms)) {
        if (r == -EAGAIN)
            nanosleep(&pause, NULL);
    }
    return r == -EXDEV ? -EAGAIN : r;
}
// NOLINTEND(misc-no-recursion)

int push_to(struct node_calls *calls, const char *node_id, const char *id)
{
    unsigned steps_left = PREREQUISITES_MAX;

    return push_with_retries(calls, (struct target){node_id, id}, &steps_left);
}

int push_to_subscribers(struct node_calls *calls, const char *id)
{
    struct problem failure = {0};
    json_auto_t *nodes = NULL;
    int result = catalog_read(calls->client->catalog, outbox_list_nodes_of(db, id, true, &nodes));

    for_each_id (node_id, nodes) {
        int r = push_to(calls, node_id, id);

        if (r < 0 && result == 0) {
            result = r;
            failure = *calls->problem;
        }
    }
    *calls->problem = failure;
    return result ?: (int)json_array_size(nodes);
}

void push_shares(struct node_calls *calls, const char *tenant_id)
{
    int told = 1;

    for (int round = 0; told > 0 && round < SHARE_ROUNDS_MAX; round++)
        told =
            catalog_write(calls->client->catalog, node_shares_divide_if_unbalanced(db, tenant_id))
                ?: push_to_subscribers(calls, tenant_id);
    *calls->problem = (struct problem){0};
}

int push_session_end(struct node_calls *calls, const char *attachment_id)
{
    struct session session;
    int r =
        catalog_read(calls->client->catalog, sessions_load_ended_by(db, attachment_id, &session));

    return r < 0 ? ignore_missing(r) : push_object(calls, session.id);
}

/* Only the reconciler's undo needs an event: a request that fails is in the audit trail already. */
static int undo(struct sql_db *db, const struct node_calls *calls, const char *id)
{
    const char *code = calls->problem->code ?: "internal_error";
    int r = lifecycle_undo(db, id, code);

    if (r > 0 && calls->is_nonblocking)
        r = audit_record_own(db, "undo", id, code);
    return MIN(r, 0);
}

void push_undo(struct node_calls *calls, const char *id)
{
    const struct problem cause = *calls->problem;

    if (catalog_write(calls->client->catalog, undo(db, calls, id)) == 0 &&
        push_object(calls, id) == 0)
        push_session_end(calls, id);
    *calls->problem = cause;
}
