#include "api/push.h"

#include <stdio.h>

#include "api/lifecycle.h"
#include "common/clock.h"

enum {
    /* Long enough for the same change from another thread to end, and shorter than a fence that
     * has stalled, which is therefore not sent twice. */
    BUSY_PATIENCE_MS = 5000,
    BUSY_PAUSE_MS = 25,
};

/* 1 if the change is no longer the object's unconfirmed one. */
static int is_overtaken(sqlite3 *db, const struct change *change)
{
    struct change current;
    int r = change_find(db, change->object_id, &current);

    if (r < 0)
        return r == -ENOENT ? 1 : r;
    return current.generation != change->generation;
}

static int push_once(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    json_auto_t *message = NULL;
    struct change change;
    char path[64];
    int r = catalog_transact(catalog, lifecycle_next_message(catalog->db, id, &change, &message));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (visit->is_hurried && json_object_set_new(message, "wait", json_false()) < 0)
        return -ENOMEM;
    snprintf(path, sizeof(path), "/v1/%s/%s", lifecycle_collection(id), id);
    r = node_call(visit, change.node_id, "PUT", path, message, NULL);
    if (r == 0)
        return catalog_transact(catalog, lifecycle_confirm(catalog->db, &change));
    return catalog_transact(catalog, is_overtaken(catalog->db, &change)) == 1 ? 0 : r;
}

static int push_patiently(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    const struct timespec pause = timespec_from_ms(BUSY_PAUSE_MS);
    uint64_t until_ms = visit->is_hurried ? 0 : monotonic_ms() + BUSY_PATIENCE_MS;
    int r;

    while ((r = push_once(catalog, visit, id)) == -EAGAIN && monotonic_ms() < until_ms)
        nanosleep(&pause, NULL);
    return r;
}

int push_object(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    char first_id[ID_SIZE];
    int r = catalog_transact(catalog, lifecycle_prerequisite(catalog->db, id, first_id));

    if (r == 0)
        r = push_patiently(catalog, visit, first_id);
    else if (r == -ENOENT)
        r = 0;
    return r < 0 ? r : push_patiently(catalog, visit, id);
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

void push_undo(struct catalog *catalog, struct node_visit *visit, const char *id)
{
    struct problem cause = *visit->problem;

    if (catalog_transact(catalog, lifecycle_undo(catalog->db, id)) == 0 &&
        push_object(catalog, visit, id) == 0)
        push_session_end(catalog, visit, id);
    *visit->problem = cause;
}
