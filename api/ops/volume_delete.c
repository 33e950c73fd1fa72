/* Deleting volumes and snapshots, and the time in which a deleted volume can be restored. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/outbox.h"
#include "api/catalog/run_time.h"
#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/http/auth.h"
#include "api/http/reply.h"
#include "api/rest/attachments.h"
#include "api/rest/nodes.h"
#include "api/rest/volumes.h"

static int push_and_reply(struct request *request, const char *id)
{
    int r = request_commit(request);

    if (r == 0)
        r = push_object(&request->visit, id);
    return r < 0 ? r : reply_done(request);
}

static int delete_for_good(struct request *request, const char *id)
{
    int r = lifecycle_delete(request->db, id);

    return r < 0 ? r : push_and_reply(request, id);
}

static int delete_missing(struct request *request, const char *kind)
{
    int r = access_check_owner(request, kind, request->tenant_id,
                               "SELECT t.id, 'the tenant ' || t.name"
                               " FROM volumes v JOIN tenants t ON t.id = v.tenant_id"
                               " WHERE v.id = $1 AND (v.is_charged OR v.name IS NOT NULL)");

    return r < 0 ? r : reply_gone(request);
}

int snapshots_delete(struct request *request)
{
    if (!*request->snapshot_id)
        return delete_missing(request, "snapshot");
    int r = volumes_require_unread(request, request->snapshot_id, "deleted");
    return r < 0 ? r : delete_for_good(request, request->snapshot_id);
}

static int set_aside(struct request *request, uint64_t seconds)
{
    struct stored volume;
    int r = volumes_load_available(request, request->volume_id, "deleted without 'purge'", &volume);

    if (r == 0)
        r = sql_run(request->db,
                    "UPDATE volumes SET state = 'deleted', name = NULL, deleted_name = name,"
                    " deleted_at = $2, purge_at = $2 + $3, purge_run_us = $4 WHERE id = $1",
                    SQL_TEXT(volume.id), SQL_INT(time(NULL)), SQL_INT(seconds),
                    SQL_INT(run_time_us() + (int64_t)seconds * US_PER_SECOND));
    if (r == 0)
        r = change_record(request->db, volume.node_id, volume.id);
    return r < 0 ? r : push_and_reply(request, volume.id);
}

static int purge_if_kept(struct request *request)
{
    int r = catalog_get_id(
        request->db, request->volume_id,
        "SELECT id FROM volumes WHERE id = $1 AND tenant_id = $2 AND deleted_name IS NOT NULL",
        SQL_TEXT(request->item), SQL_TEXT(request->tenant_id));

    if (r == -ENOENT)
        return delete_missing(request, "volume");
    return r < 0 ? r : delete_for_good(request, request->volume_id);
}

int volumes_delete(struct request *request)
{
    uint64_t seconds = 0;
    bool purge;
    int r = read_flag(request, "purge", &purge);

    if (r == 0 && !*request->volume_id)
        return purge ? purge_if_kept(request) : delete_missing(request, "volume");
    if (r == 0)
        r = volumes_require_detached(request);
    if (r == 0)
        r = volumes_require_unread(request, request->volume_id, "deleted");
    /* One that was never finished, or is lost, has nothing to keep. */
    if (r == 0 && !purge)
        r = sql_get_count(request->db, &seconds,
                          "SELECT CASE WHEN v.state IN ('creating', 'deleting', 'lost') THEN 0"
                          " ELSE coalesce(keep_deleted_seconds, $2) END"
                          " FROM volumes v JOIN tenants t ON t.id = tenant_id WHERE v.id = $1",
                          SQL_TEXT(request->volume_id),
                          SQL_INT(request->api->options->keep_deleted_seconds));
    if (r < 0)
        return r;
    return seconds ? set_aside(request, seconds) : delete_for_good(request, request->volume_id);
}

int volumes_purge(struct request *request)
{
    /* 204 would say that it is gone, but several can have had one name. */
    if (!id_is_valid(request->item, "vol"))
        return refuse(request, 400, "invalid_request",
                      "Name the deleted volume by its ID, which starts with vol_.");
    int r = catalog_has_row(
        request->db, "SELECT 1 FROM volumes WHERE id = $1 AND tenant_id = $2 AND name IS NOT NULL",
        SQL_TEXT(request->item), SQL_TEXT(request->tenant_id));
    if (r > 0)
        return refuse(request, 409, "in_use", "The volume is not a deleted one. Nothing was done.");
    return r < 0 ? r : purge_if_kept(request);
}

static json_t *render_deleted(struct sql_row *row)
{
    return json_pack("{ss ss ss sI ss so so so ss}", "id", sql_text(row, 8), "name",
                     sql_text(row, 0), "tenant_id", sql_text(row, 1), "size_bytes", sql_int(row, 2),
                     "pool", sql_text(row, 3), "labels", json_loads(sql_text(row, 4), 0, NULL),
                     "deleted_at", render_optional_time(row, 5), "purge_at",
                     render_optional_time(row, 6), "health", sql_text(row, 7));
}

int volumes_list_deleted(struct request *request)
{
    return reply_page(
        request, render_deleted,
        "SELECT deleted_name, tenant_id, size_bytes, pool, labels, deleted_at, purge_at,"
        " " VOLUME_HEALTH
        ", id FROM volumes v WHERE state = 'deleted' AND tenant_id = $3 AND id > $1"
        " ORDER BY id LIMIT $2",
        request->tenant_id);
}

/* A repeat finds it restored. */
static int find_restorable(struct request *request, const char *wanted,
                           char name[NAME_MAX_BYTES + 1], char node_id[ID_SIZE])
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_get(request->db, &row,
                "SELECT id, node_id, coalesce($3, deleted_name, name) FROM volumes"
                " WHERE id = $1 AND tenant_id = $2 AND kind = 'volume'"
                " AND (state = 'deleted' OR (state = 'available' AND name = coalesce($3, name)))",
                SQL_TEXT(request->item), SQL_TEXT(request->tenant_id), SQL_TEXT(wanted));

    if (r < 0)
        return r == -ENOENT ? refuse_missing(request, "deleted volume", request->item) : r;
    sql_copy_text(row, 0, request->volume_id, ID_SIZE);
    sql_copy_text(row, 1, node_id, ID_SIZE);
    sql_copy_text(row, 2, name, NAME_MAX_BYTES + 1);
    return 0;
}

int volumes_restore(struct request *request)
{
    char name[NAME_MAX_BYTES + 1], node_id[ID_SIZE];
    const char *id = request->volume_id, *wanted = NULL;
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", JSON_OPTIONAL, &wanted);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = find_restorable(request, wanted, name, node_id);
    if (r == 0)
        r = volumes_require_free_name(request, id, name);
    if (r == 0)
        r = nodes_require(request, node_id);
    if (r == 0)
        r = sql_run(
            request->db,
            "UPDATE volumes SET state = CASE WHEN id IN (SELECT volume_id FROM moves) THEN 'moving'"
            " ELSE 'available' END, name = $2, deleted_name = NULL,"
            " deleted_at = NULL, purge_at = NULL, purge_run_us = NULL WHERE id = $1",
            SQL_TEXT(id), SQL_TEXT(name));
    if (r == 0)
        r = change_record(request->db, node_id, id);
    if (r == 0)
        r = settings_push(request, id);
    return r < 0 ? r : volumes_reply(request, 200, id);
}
