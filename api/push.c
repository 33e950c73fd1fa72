#include "api/push.h"

#include <stdio.h>

#include "api/audit.h"
#include "api/lifecycle.h"
#include "api/messages.h"
#include "common/clock.h"

enum {
    /* Long enough for the same change from another thread to end, and shorter than a fence that
     * has stalled, which is therefore not sent twice. */
    BUSY_PATIENCE_MS = 5000,
    BUSY_PAUSE_MS = 25,
    PREREQUISITES_MAX = 3,
};

/* -ERESTART if another state has taken its place, 1 if it is done with or a tombstone has, else 0.
 */
static int is_overtaken(sqlite3 *db, const struct change *change)
{
    struct change current;
    int r = change_find(db, change->object_id, &current);

    if (r < 0)
        return r == -ENOENT ? 1 : r;
    if (current.generation == change->generation)
        return 0;
    return current.deleted ? 1 : -ERESTART;
}

static int push_once(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    json_auto_t *message = NULL;
    struct change change;
    char path[64];
    int r = catalog_transact(catalog, message_for(catalog->db, id, &change, &message));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (visit->is_hurried && json_object_set_new(message, "wait", json_false()) < 0)
        return -ENOMEM;
    snprintf(path, sizeof(path), "/v1/%s/%s", message_collection(id), id);
    r = node_call(visit, change.node_id, "PUT", path, message, NULL);
    if (r == 0)
        return catalog_transact(catalog, lifecycle_confirm(catalog->db, &change));
    if (r == -EINPROGRESS)
        catalog_transact(catalog, lifecycle_note_progress(catalog->db, id, visit->percent));
    int overtaken = catalog_transact(catalog, is_overtaken(catalog->db, &change));
    /* A newer state says all that this one did, and so has to be confirmed in its place. */
    if (overtaken == -ERESTART)
        return overtaken;
    return overtaken == 1 ? 0 : r;
}

static int push_patiently(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    const struct timespec pause = timespec_from_ms(BUSY_PAUSE_MS);
    uint64_t until_ms = visit->is_hurried ? 0 : monotonic_ms() + BUSY_PATIENCE_MS;
    int r;

    while ((r = push_once(catalog, visit, id)) == -ERESTART ||
           (r == -EAGAIN && monotonic_ms() < until_ms))
        nanosleep(&pause, NULL);
    return r;
}

int push_object(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    char first_id[ID_SIZE];

    for (int i = 0; i < PREREQUISITES_MAX; i++) {
        int r = catalog_transact(catalog, lifecycle_prerequisite(catalog->db, id, first_id));
        if (r == -ENOENT)
            break;
        if (r == 0)
            r = push_patiently(catalog, visit, first_id);
        /* That says nothing of a volume's own change, which the node may have begun. */
        if (push_was_refused(r) && !id_is_valid(id, "att"))
            return -EAGAIN;
        if (r < 0)
            return r;
    }
    return push_patiently(catalog, visit, id);
}

int push_session_end(struct catalog *catalog, struct node_visit *visit, const char *attachment_id)
{
    char session_id[ID_SIZE];
    int r =
        catalog_transact(catalog, lifecycle_ended_session(catalog->db, attachment_id, session_id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return push_object(catalog, visit, session_id);
}

/* A request that fails is in the audit trail already. */
static int undo(sqlite3 *db, const struct node_visit *visit, const char *id)
{
    const char *code = visit->problem->code ?: "internal_error";
    int r = lifecycle_undo_creation(db, id);

    if (r == 0)
        r = lifecycle_undo_change(db, id, code);
    if (r > 0 && visit->is_hurried)
        r = audit_record_own(db, "undo", id, code);
    return MIN(r, 0);
}

void push_undo(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    struct problem cause = *visit->problem;

    if (catalog_transact(catalog, undo(catalog->db, visit, id)) == 0 &&
        push_object(catalog, visit, id) == 0)
        push_session_end(catalog, visit, id);
    *visit->problem = cause;
}
