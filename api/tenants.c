#include "api/tenants.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "api/reply.h"

/* In the order of `enum quota_key`. */
#define QUOTA_COLUMNS "quota_capacity_bytes, quota_volumes"
#define USAGE_COLUMNS "used_capacity_bytes, used_volumes"
#define SQL_AMOUNTS(amounts)                                                                       \
    SQL_INT((amounts)->of[QUOTA_CAPACITY_BYTES]), SQL_INT((amounts)->of[QUOTA_VOLUMES])

#define SELECT_TENANTS "SELECT id, created_at, " QUOTA_COLUMNS ", name FROM tenants"

static const char *const unsupported_quotas[] = {"snapshots", "sessions", "queue_pairs",
                                                 "memory_regions", "pinned_bytes"};

static struct quota_amounts read_amounts(sqlite3_stmt *row, int first_column)
{
    struct quota_amounts amounts;

    for (int key = 0; key < QUOTA_KEY_COUNT; key++)
        amounts.of[key] = sqlite3_column_int64(row, first_column + key);
    return amounts;
}

static json_t *render_amounts(struct quota_amounts amounts)
{
    json_auto_t *object = json_object();

    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
        uint64_t amount = amounts.of[key];
        if (json_object_set_new(object, quota_key_name(key),
                                amount == QUOTA_UNLIMITED ? json_null() : json_integer(amount)) < 0)
            return NULL;
    }
    return json_incref(object);
}

static json_t *render_tenant(sqlite3_stmt *row)
{
    return json_pack("{ss ss so so}", "id", sql_text(row, 0), "name",
                     sql_text(row, 2 + QUOTA_KEY_COUNT), "quota",
                     render_amounts(read_amounts(row, 2)), "created_at",
                     render_time(sqlite3_column_int64(row, 1)));
}

static int reply_tenant(struct request *request, unsigned status)
{
    return reply_row(request, status, render_tenant, SELECT_TENANTS " WHERE id = $1",
                     request->tenant_id);
}

static int load_amounts(struct request *request, struct quota_amounts *limits,
                        struct quota_amounts *used)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(request->db, &row,
                    "SELECT " QUOTA_COLUMNS ", " USAGE_COLUMNS " FROM tenants WHERE id = $1",
                    SQL_TEXT(request->tenant_id));

    if (r < 0)
        return r;
    *limits = read_amounts(row, 0);
    *used = read_amounts(row, QUOTA_KEY_COUNT);
    return 0;
}

int tenants_charge(struct request *request, const struct quota_amounts *needed)
{
    struct quota_amounts limits, used;
    struct quota_shortfall shortfall;
    int r = load_amounts(request, &limits, &used);

    if (r < 0)
        return r;
    if (!quota_admits(&limits, &used, needed, &shortfall))
        return refuse(request, 409, "quota_exceeded",
                      "The tenant's quota '%s' has %" PRIu64 " left, and this needs %" PRIu64 ".",
                      quota_key_name(shortfall.key), shortfall.left, shortfall.needed);
    return sql_run(request->db,
                   "UPDATE tenants SET used_capacity_bytes = used_capacity_bytes + $2,"
                   " used_volumes = used_volumes + $3 WHERE id = $1",
                   SQL_TEXT(request->tenant_id), SQL_AMOUNTS(needed));
}

/* As a merge patch: what is absent stays, and null lifts a limit. */
static int read_quota(struct request *request, struct json_fields *body,
                      struct quota_amounts *limits)
{
    struct json_fields quota = json_field_object(body, "quota");
    int r = 0;

    if (json_is_null(json_object_get(body->object, "quota")))
        *limits = quota_unlimited();
    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
        const char *name = quota_key_name(key);
        if (json_is_null(json_object_get(quota.object, name)))
            limits->of[key] = QUOTA_UNLIMITED;
        json_field_count(&quota, name, JSON_OPTIONAL, 0, QUOTA_UNLIMITED, &limits->of[key]);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(unsupported_quotas); i++)
        r = refuse_unsupported(request, &quota, unsupported_quotas[i]);
    return r < 0 ? r : http_fields_finish(request->http, &quota);
}

static int read_settings(struct request *request, enum json_presence name_presence,
                         const char **name, struct quota_amounts *limits)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", name_presence, name);
    r = read_quota(request, &fields, limits);
    if (r == 0)
        r = refuse_unsupported(request, &fields, "qos");
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

static int repeat_create(struct request *request, const char *name,
                         const struct quota_amounts *wanted)
{
    struct quota_amounts limits, used;
    int r = load_amounts(request, &limits, &used);

    if (r < 0)
        return r;
    if (memcmp(&limits, wanted, sizeof(limits)) != 0)
        return refuse(request, 409, "name_taken", "The tenant '%s' exists with another quota.",
                      name);
    return reply_tenant(request, 200);
}

int tenants_create(struct request *request)
{
    struct quota_amounts limits = quota_unlimited();
    const char *name = NULL;
    int r = read_settings(request, JSON_REQUIRED, &name, &limits);

    if (r < 0)
        return r;
    r = catalog_get_id(request->db, request->tenant_id, "SELECT id FROM tenants WHERE name = $1",
                       SQL_TEXT(name));
    if (r != -ENOENT)
        return r < 0 ? r : repeat_create(request, name, &limits);

    id_generate(request->tenant_id, "ten");
    r = sql_run(request->db,
                "INSERT INTO tenants (id, name, created_at, " QUOTA_COLUMNS ")"
                " VALUES ($1, $2, $3, $4, $5)",
                SQL_TEXT(request->tenant_id), SQL_TEXT(name), SQL_INT(time(NULL)),
                SQL_AMOUNTS(&limits));
    return r < 0 ? r : reply_tenant(request, 201);
}

int tenants_list(struct request *request)
{
    return reply_page(request, render_tenant,
                      SELECT_TENANTS " WHERE name > $1 ORDER BY name LIMIT $2", NULL);
}

int tenants_get(struct request *request)
{
    return reply_tenant(request, 200);
}

int tenants_update(struct request *request)
{
    struct quota_amounts limits, used;
    const char *name = NULL;
    int r = load_amounts(request, &limits, &used);

    if (r == 0)
        r = read_settings(request, JSON_OPTIONAL, &name, &limits);
    if (r < 0)
        return r;
    r = catalog_has_row(request->db, "SELECT 1 FROM tenants WHERE name = $1 AND id <> $2",
                        SQL_TEXT(name), SQL_TEXT(request->tenant_id));
    if (r > 0)
        return refuse(request, 409, "name_taken", "Another tenant has the name '%s'.", name);
    if (r == 0)
        r = sql_run(request->db,
                    "UPDATE tenants SET name = coalesce($2, name), (" QUOTA_COLUMNS ") = ($3, $4)"
                    " WHERE id = $1",
                    SQL_TEXT(request->tenant_id), SQL_TEXT(name), SQL_AMOUNTS(&limits));
    return r < 0 ? r : reply_tenant(request, 200);
}

int tenants_delete(struct request *request)
{
    struct sql_value id = SQL_TEXT(request->tenant_id);
    int r = catalog_has_row(request->db, "SELECT 1 FROM tenants WHERE id = $1 AND used_volumes > 0",
                            id);

    if (r > 0)
        return refuse(request, 409, "in_use", "The tenant has volumes. Delete them first.");
    if (r == 0)
        r = catalog_has_row(request->db,
                            "SELECT 1 FROM volumes WHERE tenant_id = $1"
                            " UNION ALL SELECT 1 FROM sessions WHERE tenant_id = $1",
                            id);
    if (r > 0)
        return refuse(request, 409, "operation_in_progress",
                      "A storage node has yet to confirm that the tenant's last objects are gone. "
                      "Repeat the request later.");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM tenants WHERE id = $1", id);
    return r < 0 ? r : reply_done(request);
}

int tenants_get_usage(struct request *request)
{
    struct quota_amounts limits, used;
    int r = load_amounts(request, &limits, &used);

    return r < 0 ? r : http_reply(request->http, 200, render_amounts(used));
}
