#include "blockd/control/volumes/attachments.h"

#include <stdio.h>

#include "blockd/control/state/qos_settings.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/tenants.h"
#include "blockd/control/volumes/failures.h"
#include "blockd/control/volumes/open.h"
#include "common/index.h"
#include "common/log.h"

static struct attachment *find(struct node *node, const char *id)
{
    NODE_LOCKED(node);
    return index_find(&node->attachments, id);
}

/* The caller acquires and releases the volume. */
static int add_locked(struct node *node, const char *id, const struct attachment_spec *spec,
                      struct volume *volume, struct attachment **out)
{
    struct attachment *attachment = malloc(sizeof(*attachment));

    if (!attachment)
        return -ENOMEM;
    *attachment = (struct attachment){
        .session = index_find(&node->sessions, spec->session_id),
        .volume = volume,
        .device_id = spec->device_id,
        .mode = spec->mode,
        .write_back = volume->write_back,
    };
    snprintf(attachment->id, sizeof(attachment->id), "%s", id);
    int r = attachment->session
                ? volume_enter_scheduler_locked(node, volume, attachment->session->tenant)
                : -ENOENT;
    if (r == 0)
        r = index_add(&node->attachments, attachment);
    if (r < 0) {
        free(attachment);
        return r;
    }
    list_append(&volume->attachments, &attachment->volume_link);
    volume->writers += attachment->mode != ACCESS_READ_ONLY;
    holdings_recount_locked(node, volume);
    *out = attachment;
    return 0;
}

static void discard_locked(struct node *node, struct attachment *attachment)
{
    struct volume *volume = attachment->volume;

    io_totals_add(volume->past_io, attachment->stats.totals);
    io_totals_add(volume->tenant->past_io, attachment->stats.totals);
    list_remove(&attachment->volume_link);
    volume->writers -= attachment->mode != ACCESS_READ_ONLY;
    holdings_recount_locked(node, volume);
    index_remove(&node->attachments, attachment);
    free(attachment);
}

/* The catalog has already checked the writers. Checking again protects the data from a mistake in
 * the catalog. Two writers can arrive in either order, so the rule is about what they add up to. */
static int check_writers_locked(struct node *node, const struct change *change,
                                const struct attachment_spec *spec)
{
    uint64_t writers = 0, sole_writers = 0;
    int r = sql_select(node->db, SQL_TARGETS(INTO(writers), INTO(sole_writers)),
                       "SELECT count(*), count(CASE mode WHEN 'rw' THEN 1 END) FROM attachments"
                       " WHERE volume = $1 AND mode != 'ro'",
                       SQL_TEXT(spec->volume_id));

    if (r < 0 || spec->mode == ACCESS_READ_ONLY)
        return r;
    if (writers > 1 || (sole_writers && spec->mode != ACCESS_MIGRATION))
        return problem_set(change->problem, 409, "conflict", "%s has a writer.", spec->volume_id);
    return 0;
}

static int check_share_locked(struct node *node, const struct change *change,
                              const struct attachment_spec *spec, const struct volume *volume)
{
    const struct session *session = index_find(&node->sessions, spec->session_id);

    if (!session || spec->is_confirmed)
        return 0;
    return holdings_admit_attachment_locked(node, session->tenant, volume, change->problem);
}

static int record_and_enable(struct node *node, const struct change *change,
                             const struct attachment_spec *spec, struct volume *volume)
{
    NODE_LOCKED(node);
    struct attachment *attachment = NULL;
    int r =
        check_writers_locked(node, change, spec) ?: check_share_locked(node, change, spec, volume);

    if (r == 0)
        r = add_locked(node, change->id, spec, volume, &attachment);
    if (!attachment)
        return r;
    r = change_commit_locked(
        node, change,
        "INSERT INTO attachments (id, session, volume, device_id, mode, write_back)"
        " VALUES ($1, $2, $3, $4, $5, $6)",
        SQL_TEXT(change->id), SQL_TEXT(spec->session_id), SQL_TEXT(spec->volume_id),
        SQL_INT(spec->device_id), SQL_TEXT(access_mode_names[spec->mode]),
        SQL_INT(attachment->write_back));
    if (r < 0)
        discard_locked(node, attachment);
    else
        session_enable(attachment);
    return r;
}

static int create(struct node *node, const struct change *change,
                  const struct attachment_spec *spec)
{
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct volume *volume = NULL;
    int r = object_lock_acquire(&lock, node, spec->volume_id, change);

    if (r == 0)
        r = volume_acquire(node, spec->volume_id, &volume);
    if (r == 0)
        r = volume_require_usable(node, volume) ?: record_and_enable(node, change, spec, volume);
    if (r < 0 && volume)
        volume_release(node, volume);
    if (r == -ENOENT)
        return problem_set(change->problem, 404, "not_found", "There is no such %s.",
                           volume ? "session" : "volume");
    if (r == -EXDEV)
        return problem_set(change->problem, 409, "conflict", "Another tenant uses the volume.");
    if (r == -EEXIST)
        return problem_set(change->problem, 409, "conflict", "The device ID is taken.");
    return r;
}

static int repeat(struct node *node, const struct change *change,
                  const struct attachment_spec *spec, const struct attachment *attachment)
{
    if (attachment->fence_sent)
        return problem_set(change->problem, 409, "stale_generation", "%s is being detached.",
                           change->id);
    if (strcmp(attachment->session->id, spec->session_id) != 0 ||
        strcmp(attachment->volume->id, spec->volume_id) != 0 ||
        attachment->device_id != spec->device_id || attachment->mode != spec->mode)
        return change_conflict(change);
    NODE_LOCKED(node);
    return change_commit_locked(node, change, NULL);
}

int attachment_put(struct node *node, const struct change *change,
                   const struct attachment_spec *spec)
{
    const struct attachment *known = find(node, change->id);
    int r = known ? repeat(node, change, spec, known) : create(node, change, spec);

    if (r == 0 && !session_await_enabled(find(node, change->id), change->deadline_ms))
        return problem_set(change->problem, 503, "busy", "The session's worker is held up.");
    return r;
}

static int forget(struct node *node, const struct change *change, struct attachment *attachment)
{
    NODE_LOCKED(node);

    if (attachment)
        failure_store_locked(node, attachment->volume);
    int r = change_commit_locked(node, change, "DELETE FROM attachments WHERE id = $1",
                                 SQL_TEXT(change->id));

    if (r == 0 && attachment)
        discard_locked(node, attachment);
    return r;
}

/* The record is deleted only after the attachment's IO has ended. Until then the attachment counts
 * as a writer. After a restart the node therefore opens its volume, and new IO waits for any IO
 * that the old process left in the kernel. */
int attachment_delete(struct node *node, const struct change *change)
{
    struct attachment *attachment = find(node, change->id);

    if (!attachment)
        return forget(node, change, NULL);
    struct volume *volume = attachment->volume;
    pthread_mutex_lock(&node->lock);
    session_fence(attachment);
    pthread_mutex_unlock(&node->lock);
    if (!session_await_fenced(attachment, change->deadline_ms) ||
        volume_is_held_elsewhere(node, volume))
        return problem_set(change->problem, 503, "busy",
                           "New IO is refused, but IO under way has not ended yet.");

    /* A writer that has been fenced can no longer flush, so the node does it. */
    if (attachment->mode != ACCESS_READ_ONLY)
        volume_sync_cache(volume);
    int r = forget(node, change, attachment);
    if (r == 0)
        volume_release(node, volume);
    return r;
}

static int resume(struct node *node, const char *id, const struct attachment_spec *spec,
                  bool write_back, struct volume *volume, struct attachment **attachment)
{
    NODE_LOCKED(node);
    int r = add_locked(node, id, spec, volume, attachment);

    if (!*attachment)
        return r;
    (*attachment)->write_back = write_back;
    session_enable(*attachment);
    return 0;
}

static int load_attachment(struct node *node, struct sql_row *row)
{
    struct attachment_spec spec = {sql_text(row, 1), sql_text(row, 2), sql_int(row, 3),
                                   .mode = ACCESS_READ_ONLY};
    struct attachment *attachment = NULL;
    struct volume *volume;

    for (unsigned mode = 0; access_mode_names[mode]; mode++) {
        if (strcmp(access_mode_names[mode], sql_text(row, 4)) == 0)
            spec.mode = mode;
    }
    /* All pools are still missing at this point of the start, so this waits for no disk. */
    int r = volume_acquire(node, spec.volume_id, &volume);
    if (r == 0)
        r = resume(node, sql_text(row, 0), &spec, sql_int(row, 5) != 0, volume, &attachment);
    if (!attachment)
        return r;
    session_await_enabled(attachment, LATCH_FOREVER);
    return 0;
}

/* A client that mapped a volume without a write cache never flushes, even if the pool later becomes
 * write-back. So an attachment that has ever been served as write-through stays write-through. */
static int end_write_back(struct node *node)
{
    NODE_LOCKED(node);
    int r = 0;

    for (size_t i = 0; r == 0 && i < node->pool_count; i++) {
        if (node->pools[i].config && !node->pools[i].config->write_back)
            r = sql_run(node->db,
                        "UPDATE attachments SET write_back = 0 WHERE write_back"
                        " AND (SELECT pool FROM volumes WHERE id = volume) = $1",
                        SQL_TEXT(node->pools[i].name));
    }
    return r;
}

int attachments_load(struct node *node)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = end_write_back(node);

    if (r == 0)
        r = sql_query(node->db, &row,
                      "SELECT id, session, volume, device_id, mode, write_back FROM attachments");
    while (r >= 0 && (r = sql_next(row)) > 0)
        r = load_attachment(node, row);
    return r;
}
