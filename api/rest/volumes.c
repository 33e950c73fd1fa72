#include "api/rest/volumes.h"

#include <inttypes.h>
#include <string.h>

#include "api/core/pool_space.h"
#include "api/http/reply.h"
#include "api/rest/attachments.h"

enum {
    COPIES_PER_TENANT_MAX = 16
};

#define SELECT_VOLUMES                                                                             \
    "SELECT id, tenant_id, node_id, " CONFIRMED_SIZE ", pool, thick, state, created_at, labels,"   \
    " source_id, fill_from, percent, last_failure, block_bytes,"                                   \
    " (SELECT zone FROM nodes WHERE id = node_id), " VOLUME_HEALTH "," VOLUME_SETTINGS             \
    ", name FROM volumes v"

enum column {
    ID,
    TENANT_ID,
    NODE_ID,
    SIZE_BYTES,
    POOL,
    THICK,
    STATE,
    CREATED_AT,
    LABELS,
    SOURCE_ID,
    FILL_FROM,
    PERCENT,
    LAST_FAILURE,
    BLOCK_BYTES,
    ZONE,
    HEALTH_STATE,
    SETTINGS,
};

static const char *name_in(struct sql_row *row)
{
    return sql_text(row, sql_column_count(row) - 1);
}

const char *volumes_kind_of(const char *id)
{
    return id_is_valid(id, "snp") ? "snapshot" : "volume";
}

const char *volumes_subject(const struct request *request)
{
    return *request->snapshot_id ? request->snapshot_id : request->volume_id;
}

static json_t *render_particulars(struct sql_row *row)
{
    const char *source_id = sql_optional_text(row, SOURCE_ID);

    if (id_is_valid(sql_text(row, ID), "snp"))
        return json_pack("{ss? ss? ss}", "volume_id", source_id, "last_failure",
                         sql_optional_text(row, LAST_FAILURE), "health",
                         sql_text(row, HEALTH_STATE));
    return settings_render(json_pack("{sb so ss? ss so}", "thick", sql_bool(row, THICK), "source",
                                     source_id
                                         ? json_pack("{ss}", volumes_kind_of(source_id), source_id)
                                         : json_null(),
                                     "last_failure", sql_optional_text(row, LAST_FAILURE), "health",
                                     sql_text(row, HEALTH_STATE), "attachments",
                                     attachments_summarise(row->db, sql_text(row, ID))),
                           row, SETTINGS);
}

static json_t *render(struct sql_row *row)
{
    json_auto_t *object = json_pack(
        "{ss ss ss? ss ss sI sI ss ss so so so}", "id", sql_text(row, ID), "node_id",
        sql_text(row, NODE_ID), "zone", sql_optional_text(row, ZONE), "name", name_in(row),
        "tenant_id", sql_text(row, TENANT_ID), "size_bytes", sql_int(row, SIZE_BYTES),
        "block_bytes", sql_int(row, BLOCK_BYTES), "pool", sql_text(row, POOL), "state",
        sql_text(row, STATE), "progress_percent", render_optional_count(row, PERCENT), "labels",
        json_loads(sql_text(row, LABELS), 0, NULL), "created_at",
        render_time(sql_int(row, CREATED_AT)));

    return json_object_update_new(object, render_particulars(row)) < 0 ? NULL : json_incref(object);
}

int volumes_reply(struct request *request, unsigned status, const char *id)
{
    int r = reply_row(request, status, render, SELECT_VOLUMES " WHERE id = $1 AND name IS NOT NULL",
                      id);

    return r == -ENOENT ? refuse_missing(request, volumes_kind_of(id), id) : r;
}

int volumes_get(struct request *request)
{
    return volumes_reply(request, 200, volumes_subject(request));
}

static bool keeps(const struct request *request, struct sql_row *row)
{
    return query_allows(request, "state", sql_text(row, STATE)) &&
           query_allows(request, "pool", sql_text(row, POOL)) &&
           query_allows(request, "node_id", sql_text(row, NODE_ID)) &&
           query_allows(request, "volume_id", sql_text(row, SOURCE_ID)) &&
           labels_match(request, sql_text(row, LABELS));
}

#define PAGE_OF(kind, scope)                                                                       \
    SELECT_VOLUMES " WHERE kind = '" kind "' AND " scope                                           \
                   " = $3 AND name > $1 ORDER BY name LIMIT $2"

int volumes_list(struct request *request)
{
    return reply_listing(request, &(struct listing){render, keeps, PAGE_OF("volume", "tenant_id"),
                                                    .scope = request->tenant_id});
}

int snapshots_list(struct request *request)
{
    bool is_of_volume = *request->volume_id;

    return reply_listing(request, &(struct listing){render, keeps,
                                                    is_of_volume ? PAGE_OF("snapshot", "source_id")
                                                                 : PAGE_OF("snapshot", "tenant_id"),
                                                    .scope = is_of_volume ? request->volume_id
                                                                          : request->tenant_id});
}

int volumes_load(struct request *request, const char *id, struct stored *stored)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row, SELECT_VOLUMES " WHERE id = $1", SQL_TEXT(id));

    if (r < 0)
        return r;
    *stored = (struct stored){
        .size_bytes = sql_int(row, SIZE_BYTES),
        .block_bytes = sql_int(row, BLOCK_BYTES),
        .thick = sql_bool(row, THICK),
        .is_copying = sql_int(row, PERCENT) > 0,
        .change_has_failed = sql_optional_text(row, LAST_FAILURE),
    };
    sql_copy_text(row, ID, stored->id, ID_SIZE);
    sql_copy_text(row, NODE_ID, stored->node_id, ID_SIZE);
    sql_copy_text(row, SOURCE_ID, stored->source_id, ID_SIZE);
    sql_copy_text(row, FILL_FROM, stored->fill_from, ID_SIZE);
    sql_copy_text(row, sql_column_count(row) - 1, stored->name, sizeof(stored->name));
    sql_copy_text(row, POOL, stored->pool, sizeof(stored->pool));
    sql_copy_text(row, ZONE, stored->zone, sizeof(stored->zone));
    sql_copy_text(row, STATE, stored->state, sizeof(stored->state));
    sql_copy_text(row, LABELS, stored->labels, sizeof(stored->labels));
    return settings_from_row(row, SETTINGS, &stored->settings);
}

int volumes_require_unlost(struct request *request, const struct stored *stored)
{
    if (strcmp(stored->state, "lost") == 0)
        return refuse(request, 409, "volume_lost",
                      "The %s '%s' has been lost with its pool or its storage node. It can only be "
                      "detached and deleted.",
                      volumes_kind_of(stored->id), stored->name);
    return 0;
}

int volumes_load_available(struct request *request, const char *id, const char *action,
                           struct stored *stored)
{
    int r = volumes_load(request, id, stored);

    r = r ?: volumes_require_unlost(request, stored);
    if (r == 0 && strcmp(stored->state, "available") != 0)
        return refuse(request, 409, "operation_in_progress",
                      "The %s's state is '%s', so it cannot be %s.", volumes_kind_of(id),
                      stored->state, action);
    return r;
}

static int ails_as(struct request *request, const char *id, const char *health)
{
    return catalog_has_row(request->db,
                           "SELECT 1 FROM ailing_volumes JOIN volumes USING (id, node_id)"
                           " WHERE id = $1 AND health = $2",
                           SQL_TEXT(id), SQL_TEXT(health));
}

int volumes_require_unfailed(struct request *request, const char *id)
{
    int r = ails_as(request, id, "failed");

    if (r > 0)
        return refuse(
            request, 409, "volume_failed",
            "The volume has failed, and may have lost writes. Detach it everywhere; if it "
            "then stays failed, the operator must clear the failure.");
    return r;
}

int volumes_require_undamaged(struct request *request, const char *id)
{
    int r = ails_as(request, id, "damaged");

    return r > 0 ? refuse(request, 409, "volume_damaged", NODE_DATA_DAMAGED) : r;
}

int volumes_require_unread(struct request *request, const char *id, const char *action)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row, "SELECT kind, name FROM volumes WHERE fill_from = $1",
                    SQL_TEXT(id));

    if (r == 0)
        return refuse(
            request, 409, "operation_in_progress",
            "The %s is being copied into the %s '%s', and cannot be %s until that is done.",
            volumes_kind_of(id), sql_text(row, 0), sql_text(row, 1), action);
    return r == -ENOENT ? 0 : r;
}

int volumes_require_detached(struct request *request)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row,
                    "SELECT " ATTACHMENT_HOLDER
                    " FROM attachments a LEFT JOIN hosts h ON h.id = a.host_id"
                    " WHERE a.volume_id = $1",
                    SQL_TEXT(request->volume_id));

    if (r == 0)
        return refuse(request, 409, "in_use", "The volume is in use by %s. Detach it first.",
                      sql_text(row, 0));
    return r == -ENOENT ? 0 : r;
}

int volumes_require_free_name(struct request *request, const char *id, const char *name)
{
    int r = catalog_has_row(
        request->db,
        "SELECT 1 FROM volumes WHERE tenant_id = $1 AND kind = $2 AND name = $3 AND id <> $4",
        SQL_TEXT(request->tenant_id), SQL_TEXT(volumes_kind_of(id)), SQL_TEXT(name), SQL_TEXT(id));

    if (r > 0)
        return refuse(request, 409, "name_taken", "Another %s has the name '%s'.",
                      volumes_kind_of(id), name);
    return r;
}

int volumes_require_copy_slot(struct request *request)
{
    uint64_t count;
    int r =
        sql_get_count(request->db, &count,
                      "SELECT count(*) FROM volumes WHERE tenant_id = $1 AND percent IS NOT NULL",
                      SQL_TEXT(request->tenant_id));

    if (r == 0 && count >= COPIES_PER_TENANT_MAX)
        return refuse(request, 409, "limit_reached",
                      "The tenant has %d copies under way. Repeat the request later.",
                      COPIES_PER_TENANT_MAX);
    return r;
}

/* A number that is no possible size has a code of its own, which orchestrators tell apart. */
int volumes_read_size(struct request *request, struct json_fields *fields,
                      enum json_presence presence, uint64_t *bytes)
{
    uint64_t wanted = 0;

    json_field_count(fields, "size_bytes", presence, VOLUME_UNIT_BYTES, VOLUME_MAX_BYTES, &wanted);
    if (json_is_integer(json_object_get(fields->object, "size_bytes")) &&
        (wanted == 0 || wanted % VOLUME_UNIT_BYTES))
        return refuse(request, 422, "size_unsupported",
                      "The field 'size_bytes' must be a multiple of %" PRIu64 " from %" PRIu64
                      " to %" PRIu64 " (1 PiB).",
                      VOLUME_UNIT_BYTES, VOLUME_UNIT_BYTES, VOLUME_MAX_BYTES);
    *bytes = wanted ?: *bytes;
    return 0;
}
