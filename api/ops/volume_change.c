/* Changing, growing, rolling back, and clearing a failure. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/pool_space.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/core/warnings.h"
#include "api/http/auth.h"
#include "api/http/reply.h"
#include "api/rest/nodes.h"
#include "api/rest/volumes.h"

static int read_patch(struct request *request, struct json_fields fields, struct stored *stored)
{
    const char *name = NULL;

    read_name(&fields, "name", JSON_OPTIONAL, &name);
    if (name)
        snprintf(stored->name, sizeof(stored->name), "%s", name);
    int r = labels_read(&fields, stored->labels);
    if (r == 0 && !*request->snapshot_id)
        r = volumes_read_size(request, &fields, JSON_OPTIONAL, &stored->size_bytes);
    if (r == 0 && !*request->snapshot_id)
        r = settings_read(request, &fields, &stored->settings);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

static int begin_growth(struct request *request, const struct stored *old, uint64_t size_bytes)
{
    static const char *const steps[] = {
        ("INSERT INTO growths (id, name, size_bytes, qos, policy_id, labels)"
         " SELECT id, name, size_bytes, qos, policy_id, labels FROM volumes WHERE id = $1"),
        "UPDATE volumes SET state = 'growing', size_bytes = $2, last_failure = NULL WHERE id = $1",
        NULL,
    };
    uint64_t added_bytes = size_bytes - old->size_bytes;
    struct pool_room room;

    if (size_bytes < old->size_bytes)
        return refuse(request, 422, "size_unsupported",
                      "The volume has %" PRIu64 " bytes, and cannot shrink.", old->size_bytes);
    int r = charges_check_quota(request,
                                &(struct quota_amounts){.of[QUOTA_CAPACITY_BYTES] = added_bytes});
    if (r == 0)
        r = capacity_find_pool(request, old->node_id, old->pool, &room);
    if (r == 0)
        r = capacity_check(request, &room, old->thick, size_bytes, added_bytes);
    if (r == 0)
        r = sql_run_each(request->db, steps, SQL_TEXT(old->id), SQL_INT(size_bytes));
    return r < 0 ? r : charges_add(request->db, old->id, 0, added_bytes);
}

static int store(struct request *request, const struct stored *stored)
{
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&stored->settings.own));

    if (r == 0)
        r = volumes_require_free_name(request, stored->id, stored->name);
    if (r == 0)
        r = sql_run(
            request->db,
            "UPDATE volumes SET name = $2, labels = $3, qos = $4, policy_id = $5 WHERE id = $1",
            SQL_TEXT(stored->id), SQL_TEXT(stored->name), SQL_TEXT(stored->labels), SQL_TEXT(qos),
            sql_policy(&stored->settings));
    r = r < 0 ? r : holders_follow_volume(request->db, stored->id);
    return r ?: change_record(request->db, stored->node_id, stored->id);
}

/* Without an answer the change may have taken effect, so only a refusal takes it back. */
static int push_undoable(struct request *request, const struct stored *stored)
{
    const char *id = stored->id;
    struct stored now;

    ownership_take(&request->ownership, id);
    int r = settings_push(request, id);
    if (push_was_refused(r))
        push_undo(&request->visit, id);
    if (r == -EINPROGRESS)
        r = request_begin(request);
    if (r == 0 && volumes_load(request, id, &now) == 0 && now.change_has_failed)
        return node_fail(&request->visit);
    return r;
}

static int apply(struct request *request, const struct stored *old, const struct stored *new)
{
    bool grows = new->size_bytes != old->size_bytes;
    int r = grows ? begin_growth(request, old, new->size_bytes) : 0;

    if (r == 0)
        r = store(request, new);
    if (r == 0 && (!settings_are_empty(&old->settings) || !settings_are_empty(&new->settings)))
        r = admission_check_tenant(request);
    if (r < 0)
        return r;
    return grows ? push_undoable(request, new) : settings_push(request, new->id);
}

/* Whether the request asks for nothing but the growth that is under way. */
static int repeats_growth(struct request *request, const char *id)
{
    const json_t *body = request->http->body;

    if (json_object_size(body) != 1)
        return 0;
    return catalog_has_row(
        request->db,
        "SELECT 1 FROM volumes JOIN growths USING (id) WHERE id = $1 AND volumes.size_bytes = $2",
        SQL_TEXT(id), SQL_INT(json_integer_value(json_object_get(body, "size_bytes"))));
}

int volumes_update(struct request *request)
{
    struct stored old;
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r == 0)
        r = repeats_growth(request, volumes_subject(request));
    if (r > 0)
        return volumes_get(request);
    if (r == 0)
        r = volumes_load_available(request, volumes_subject(request), "changed", &old);
    if (r != 0)
        return r;
    struct stored new = old;
    r = read_patch(request, fields, &new);
    if (r == 0)
        r = nodes_require(request, old.node_id);
    if (r == 0)
        r = apply(request, &old, &new);
    if (r == 0)
        r = volumes_get(request);
    if (r == 0 && !settings_are_equal(&old.settings, &new.settings))
        r = nvme_wait_check_change(request, old.id);
    return r < 0 ? r : settings_warn_of_sharing(request, old.id);
}

static int read_snapshot(struct request *request, struct stored *snapshot)
{
    struct json_fields fields;
    const char *name = NULL;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_string(&fields, "snapshot", JSON_REQUIRED, NAME_MAX_BYTES, &name);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = access_find_stored(request, "snapshot", name, request->snapshot_id);
    if (r == -ENOENT)
        return refuse_missing(request, "snapshot", name);
    if (r == 0)
        r = volumes_load_available(request, request->snapshot_id, "copied", snapshot);
    if (r == 0 && strcmp(snapshot->source_id, request->volume_id) != 0)
        return refuse(request, 400, "invalid_request",
                      "The snapshot '%s' is of another volume. Make a new volume from it.",
                      snapshot->name);
    return r;
}

static int require_together(struct request *request, const struct stored *snapshot,
                            const struct pool_room *room)
{
    int r = catalog_has_row(request->db,
                            "SELECT 1 FROM pools WHERE node_id = $1 AND name = $2 AND node_id = $3"
                            " AND coalesce(shared_id, '') = $4",
                            SQL_TEXT(snapshot->node_id), SQL_TEXT(snapshot->pool),
                            SQL_TEXT(room->node_id), SQL_TEXT(room->shared_id));

    if (r == 0)
        return refuse(
            request, 400, "not_supported",
            "The volume has moved away from the snapshot '%s'. Move that too, with no target.",
            snapshot->name);
    return MIN(r, 0);
}

static int begin_rollback(struct request *request, const struct stored *snapshot,
                          struct stored *volume)
{
    struct pool_room room = {0};
    int r = volumes_load_available(request, request->volume_id, "rolled back", volume);

    if (r == 0)
        r = volumes_require_detached(request);
    if (r == 0)
        r = volumes_require_unread(request, volume->id, "rolled back");
    if (r == 0)
        r = capacity_find_pool(request, volume->node_id, volume->pool, &room);
    if (r == 0)
        r = capacity_require_present(request, &room) ?: require_together(request, snapshot, &room);
    bool is_copy = !room.has_reflinks || volume->thick || strcmp(snapshot->pool, volume->pool) != 0;
    if (r == 0 && is_copy)
        r = volumes_require_copy_slot(request);
    if (r == 0)
        r = sql_run(request->db,
                    "UPDATE volumes SET state = 'rolling_back', fill_from = $2, percent = $3,"
                    " revision = revision + 1, last_failure = NULL WHERE id = $1",
                    SQL_TEXT(volume->id), SQL_TEXT(snapshot->id), SQL_INT_IF(is_copy, 0));
    return r < 0 ? r : change_record(request->db, volume->node_id, volume->id);
}

int volumes_roll_back(struct request *request)
{
    struct stored snapshot = {0}, volume = {0};
    int r = read_snapshot(request, &snapshot);

    if (r == 0)
        r = volumes_load(request, request->volume_id, &volume);
    if (r == 0 && strcmp(volume.fill_from, snapshot.id) != 0) {
        r = begin_rollback(request, &snapshot, &volume);
        if (r == 0)
            r = push_undoable(request, &volume);
    }
    return r < 0 ? r : volumes_reply(request, 200, request->volume_id);
}

/* It has to be detached, since what a host has cached of it may no longer be true. */
int volumes_clear_failure(struct request *request)
{
    struct stored volume;
    char path[64];
    int r = volumes_require_detached(request);

    if (r == 0)
        r = volumes_load(request, request->volume_id, &volume)
                ?: volumes_require_unlost(request, &volume);
    if (r == 0)
        r = request_commit(request);
    if (r != 0)
        return r;
    snprintf(path, sizeof(path), "/v1/volumes/%s/failure", volume.id);
    r = node_call(&request->visit, volume.node_id, "DELETE", path, NULL, NULL);
    if (r == 0)
        r = request_begin(request);
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM ailing_volumes WHERE id = $1", SQL_TEXT(volume.id));
    return r < 0 ? r : reply_done(request);
}
