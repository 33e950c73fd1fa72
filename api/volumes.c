#include "api/volumes.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "api/access.h"
#include "api/admission.h"
#include "api/attachments.h"
#include "api/lifecycle.h"
#include "api/push.h"
#include "api/reply.h"
#include "api/settings.h"
#include "api/tenants.h"
#include "common/units.h"

#define SIZE_UNIT_BYTES (4 * KIB)
#define SIZE_MAX_BYTES (1024 * TIB)

enum {
    /* Failed creates cost no quota, so they need a bound of their own. */
    UNDONE_PER_TENANT_MAX = 64,
};

#define SELECT_VOLUMES                                                                             \
    "SELECT id, tenant_id, size_bytes, pool, state, created_at," VOLUME_SETTINGS ", name"          \
    " FROM volumes v"

enum {
    SETTINGS_COLUMN = 6
};

struct volume_spec {
    const char *name;
    const char *pool; /* NULL for any */
    uint64_t size_bytes;
    struct settings settings;
};

static json_t *render_volume(sqlite3_stmt *row)
{
    json_t *volume =
        json_pack("{ss ss ss sI ss ss so}", "id", sql_text(row, 0), "name",
                  sql_text(row, sqlite3_column_count(row) - 1), "tenant_id", sql_text(row, 1),
                  "size_bytes", sqlite3_column_int64(row, 2), "pool", sql_text(row, 3), "state",
                  sql_text(row, 4), "created_at", render_time(sqlite3_column_int64(row, 5)));

    return settings_render(volume, row, SETTINGS_COLUMN);
}

/* A number that is no possible size has a code of its own, which orchestrators tell apart. */
static int read_size(struct request *request, struct json_fields *fields, uint64_t *bytes)
{
    const json_t *field = json_object_get(fields->object, "size_bytes");

    json_field_count(fields, "size_bytes", JSON_REQUIRED, SIZE_UNIT_BYTES, SIZE_MAX_BYTES, bytes);
    if (json_is_integer(field) && (*bytes == 0 || *bytes % SIZE_UNIT_BYTES))
        return refuse(request, 422, "size_unsupported",
                      "The field 'size_bytes' must be a multiple of %" PRIu64 " from %" PRIu64
                      " to %" PRIu64 " (1 PiB).",
                      SIZE_UNIT_BYTES, SIZE_UNIT_BYTES, SIZE_MAX_BYTES);
    return 0;
}

static int read_spec(struct request *request, struct volume_spec *spec)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", JSON_REQUIRED, &spec->name);
    json_field_string(&fields, "pool", JSON_OPTIONAL, NAME_MAX_BYTES, &spec->pool);
    r = settings_read(request, &fields, &spec->settings);
    if (r == 0)
        r = refuse_unsupported(request, &fields, "source");
    if (r == 0)
        r = read_size(request, &fields, &spec->size_bytes);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

/* Finds the volume that an earlier request for the same thing made, or returns -ENOENT. */
static int find_repeat(struct request *request, const struct volume_spec *spec)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(request->db, &row, SELECT_VOLUMES " WHERE tenant_id = $1 AND name = $2",
                    SQL_TEXT(request->tenant_id), SQL_TEXT(spec->name));

    if (r < 0)
        return r;
    uint64_t size_bytes = sqlite3_column_int64(row, 2);
    const char *pool = sql_text(row, 3);
    if (strcmp(sql_text(row, 4), "deleting") == 0)
        return refuse(request, 409, "operation_in_progress",
                      "A volume named '%s' is being deleted. Repeat the request later.",
                      spec->name);
    if (size_bytes != spec->size_bytes || (spec->pool && strcmp(pool, spec->pool) != 0))
        return refuse(request, 409, "name_taken",
                      "The volume '%s' exists with %" PRIu64 " bytes in the pool '%s'.", spec->name,
                      size_bytes, pool);
    struct settings found;
    r = settings_from_row(row, SETTINGS_COLUMN, &found);
    if (r == 0 && !settings_are_equal(&found, &spec->settings))
        return refuse(request, 409, "name_taken", "The volume '%s' exists with other QoS.",
                      spec->name);
    sql_copy_text(row, 0, request->volume_id, ID_SIZE);
    return r;
}

/* Gives a row with the node and the name of a pool. */
static int place(struct request *request, const struct volume_spec *spec, sqlite3_stmt **pool)
{
    int r = node_require(&request->visit, NULL);

    if (r < 0)
        return r;
    r = sql_get(request->db, pool,
                "SELECT node_id, name FROM pools WHERE node_id = $1 AND name = coalesce($2, name)"
                " ORDER BY name <> 'default', name LIMIT 1",
                SQL_TEXT(request->visit.status.id), SQL_TEXT(spec->pool));
    if (r != -ENOENT)
        return r;
    return spec->pool ? refuse_missing(request, "pool", spec->pool)
                      : refuse(request, 503, "node_unavailable", "The storage node has no pool.");
}

static int check_undone_count(struct request *request)
{
    uint64_t count;
    int r = sql_get_count(request->db, &count,
                          "SELECT count(*) FROM volumes WHERE tenant_id = $1 AND name IS NULL",
                          SQL_TEXT(request->tenant_id));

    if (r == 0 && count >= UNDONE_PER_TENANT_MAX)
        return refuse(request, 503, "node_unavailable",
                      "The storage node has yet to clean up after %d failed creates. Repeat the "
                      "request later.",
                      UNDONE_PER_TENANT_MAX);
    return r;
}

static int store_settings(struct request *request, const struct settings *settings)
{
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&settings->own));

    if (r == 0)
        r = sql_run(request->db, "UPDATE volumes SET qos = $2, policy_id = $3 WHERE id = $1",
                    SQL_TEXT(request->volume_id), SQL_TEXT(qos), sql_policy(settings));
    if (r == 0)
        r = admission_check_tenant(request);
    return MIN(r, 0);
}

static int add_volume(struct request *request, const struct volume_spec *spec)
{
    const struct quota_amounts charge = {
        .of = {[QUOTA_CAPACITY_BYTES] = spec->size_bytes, [QUOTA_VOLUMES] = 1}};
    AUTO(sql_finish) sqlite3_stmt *pool = NULL;
    int r = tenants_charge(request, &charge);

    if (r == 0)
        r = check_undone_count(request);
    if (r == 0)
        r = place(request, spec, &pool);
    if (r < 0)
        return r;
    id_generate(request->volume_id, "vol");
    ownership_take(&request->ownership, request->volume_id);
    r = sql_run(request->db,
                "INSERT INTO volumes (id, tenant_id, name, node_id, pool, size_bytes, state,"
                " created_at) VALUES ($1, $2, $3, $4, $5, $6, 'creating', $7)",
                SQL_TEXT(request->volume_id), SQL_TEXT(request->tenant_id), SQL_TEXT(spec->name),
                SQL_TEXT(sql_text(pool, 0)), SQL_TEXT(sql_text(pool, 1)), SQL_INT(spec->size_bytes),
                SQL_INT(time(NULL)));
    if (r == 0)
        r = store_settings(request, &spec->settings);
    if (r == 0)
        r = settings_follow_volume(request->db, request->tenant_id, sql_text(pool, 0));
    return r < 0 ? r : change_record(request->db, sql_text(pool, 0), request->volume_id);
}

/* A repeat helps an unconfirmed volume along, but only the request that added it takes it back. */
static int complete_create(struct request *request, bool is_new)
{
    int r = push_object(request->catalog, &request->visit, request->volume_id);

    if (r < 0 && is_new)
        push_undo(request->catalog, &request->visit, request->volume_id);
    if (r == 0)
        r = request_begin(request);
    if (r < 0)
        return r;
    r = reply_row(request, is_new ? 201 : 200, render_volume,
                  SELECT_VOLUMES " WHERE id = $1 AND state = 'available'", request->volume_id);
    if (r == -ENOENT)
        return refuse(request, 409, "operation_in_progress",
                      "The volume was deleted while it was being created. Repeat the request.");
    return r;
}

int volumes_create(struct request *request)
{
    struct volume_spec spec = {0};
    int r = read_spec(request, &spec);

    if (r < 0)
        return r;
    r = find_repeat(request, &spec);
    bool is_new = r == -ENOENT;
    if (is_new)
        r = add_volume(request, &spec);
    if (r == 0)
        r = request_commit(request);
    return r < 0 ? r : complete_create(request, is_new);
}

int volumes_list(struct request *request)
{
    return reply_page(request, render_volume,
                      SELECT_VOLUMES " WHERE tenant_id = $3 AND name > $1 ORDER BY name LIMIT $2",
                      request->tenant_id);
}

int volumes_get(struct request *request)
{
    return reply_row(request, 200, render_volume, SELECT_VOLUMES " WHERE id = $1",
                     request->volume_id);
}

int volumes_require_available(struct request *request, const char *action, char node_id[ID_SIZE])
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(request->db, &row, "SELECT node_id, state FROM volumes WHERE id = $1",
                    SQL_TEXT(request->volume_id));

    if (r < 0)
        return r;
    if (strcmp(sql_text(row, 1), "available") != 0)
        return refuse(request, 409, "operation_in_progress",
                      "The volume's state is '%s', so it cannot be %s.", sql_text(row, 1), action);
    sql_copy_text(row, 0, node_id, ID_SIZE);
    return 0;
}

static int load_for_update(struct request *request, struct settings *settings)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    char node_id[ID_SIZE];
    int r = volumes_require_available(request, "changed", node_id);

    if (r == 0)
        r = node_require(&request->visit, node_id);
    if (r == 0)
        r = sql_get(request->db, &row, SELECT_VOLUMES " WHERE id = $1",
                    SQL_TEXT(request->volume_id));
    return r < 0 ? r : settings_from_row(row, SETTINGS_COLUMN, settings);
}

static int read_update(struct request *request, struct settings *settings)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r == 0)
        r = refuse_unsupported(request, &fields, "size_bytes");
    if (r == 0)
        r = settings_read(request, &fields, settings);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

int volumes_update(struct request *request)
{
    struct settings settings = {0};
    int r = load_for_update(request, &settings);

    if (r == 0)
        r = read_update(request, &settings);
    if (r == 0)
        r = store_settings(request, &settings);
    if (r == 0)
        r = settings_record_change(request, request->volume_id);
    if (r == 0)
        r = settings_push(request, settings.policy_id, request->volume_id);
    if (r < 0)
        return r;
    r = volumes_get(request);
    if (r == -ENOENT)
        return refuse_missing(request, "volume", request->volume_id);
    return r < 0 ? r : settings_warn_of_sharing(request, request->volume_id);
}

static int check_unattached(struct request *request)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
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

static int delete_missing(struct request *request)
{
    int r = access_check_owner(request, "volume", request->tenant_id,
                               "SELECT t.id, 'the tenant ' || t.name"
                               " FROM volumes v JOIN tenants t ON t.id = v.tenant_id"
                               " WHERE v.id = $1 AND v.name IS NOT NULL");

    return r < 0 ? r : reply_gone(request);
}

int volumes_delete(struct request *request)
{
    if (!*request->volume_id)
        return delete_missing(request);

    int r = check_unattached(request);
    if (r == 0)
        r = lifecycle_delete(request->db, request->volume_id);
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = push_object(request->catalog, &request->visit, request->volume_id);
    return r < 0 ? r : reply_done(request);
}
