#include "api/tenants.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "api/admission.h"
#include "api/changes.h"
#include "api/reply.h"
#include "api/settings.h"
#include "quota/limits_json.h"

/* In the order of `enum quota_key`. */
#define QUOTA_COLUMNS                                                                              \
    "quota_capacity_bytes, quota_volumes, quota_snapshots, quota_sessions, quota_queue_pairs,"     \
    " quota_memory_regions, quota_pinned_bytes"
#define USAGE_COLUMNS "used_capacity_bytes, used_volumes, used_snapshots"

#define SELECT_TENANTS                                                                             \
    "SELECT id, created_at, " QUOTA_COLUMNS "," TENANT_SETTINGS ", name FROM tenants t"

enum column {
    ID,
    CREATED_AT,
    QUOTAS,
    SETTINGS = QUOTAS + QUOTA_KEY_COUNT,
};

struct tenant_spec {
    const char *name; /* NULL to keep it */
    struct quota_amounts limits;
    struct settings settings;
};

static struct quota_amounts read_amounts(sqlite3_stmt *row, int first_column, int count)
{
    struct quota_amounts amounts = quota_unlimited();

    for (int key = 0; key < count; key++)
        amounts.of[key] = sqlite3_column_int64(row, first_column + key);
    return amounts;
}

static json_t *render_tenant(sqlite3_stmt *row)
{
    const struct quota_amounts limits = read_amounts(row, QUOTAS, QUOTA_KEY_COUNT);

    return settings_render(json_pack("{ss ss so so}", "id", sql_text(row, ID), "name",
                                     sql_text(row, sqlite3_column_count(row) - 1), "quota",
                                     quota_to_json(&limits, 0), "created_at",
                                     render_time(sqlite3_column_int64(row, CREATED_AT))),
                           row, SETTINGS);
}

static int reply_tenant(struct request *request, unsigned status)
{
    int r = reply_row(request, status, render_tenant, SELECT_TENANTS " WHERE id = $1",
                      request->tenant_id);

    return r == -ENOENT ? refuse_missing(request, "tenant", request->tenant_id) : r;
}

int tenants_load_amounts(struct request *request, struct quota_amounts *limits,
                         struct quota_amounts *used)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(request->db, &row,
                    "SELECT " QUOTA_COLUMNS ", " USAGE_COLUMNS " FROM tenants WHERE id = $1",
                    SQL_TEXT(request->tenant_id));

    if (r < 0)
        return r;
    *limits = read_amounts(row, 0, QUOTA_KEY_COUNT);
    *used = read_amounts(row, QUOTA_KEY_COUNT, QUOTA_FIRST_OF_NODE);
    return 0;
}

int tenants_charge(struct request *request, const struct quota_amounts *needed)
{
    struct quota_amounts limits, used;
    struct quota_shortfall shortfall;
    int r = tenants_load_amounts(request, &limits, &used);

    if (r < 0)
        return r;
    if (!quota_admits(&limits, &used, needed, &shortfall))
        return refuse(request, 409, "quota_exceeded",
                      "The tenant's quota '%s' has %" PRIu64 " left, and this needs %" PRIu64 ".",
                      quota_key_name(shortfall.key), shortfall.left, shortfall.needed);
    return sql_run(request->db,
                   "UPDATE tenants SET used_capacity_bytes = used_capacity_bytes + $2,"
                   " used_volumes = used_volumes + $3 WHERE id = $1",
                   SQL_TEXT(request->tenant_id), SQL_INT(needed->of[QUOTA_CAPACITY_BYTES]),
                   SQL_INT(needed->of[QUOTA_VOLUMES]));
}

static int load_spec(struct request *request, struct tenant_spec *spec)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r =
        sql_get(request->db, &row, SELECT_TENANTS " WHERE id = $1", SQL_TEXT(request->tenant_id));

    if (r < 0)
        return r;
    *spec = (struct tenant_spec){.limits = read_amounts(row, QUOTAS, QUOTA_KEY_COUNT)};
    return settings_from_row(row, SETTINGS, &spec->settings);
}

static int read_spec(struct request *request, enum json_presence name_presence,
                     struct tenant_spec *spec)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", name_presence, &spec->name);
    quota_read(&fields, "quota", &spec->limits);
    r = settings_read(request, &fields, &spec->settings);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

static int store(struct request *request, const struct tenant_spec *spec)
{
    const uint64_t *limits = spec->limits.of;
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&spec->settings.own));

    if (r < 0)
        return r;
    return sql_run(request->db,
                   "INSERT INTO tenants (id, name, created_at, qos, policy_id, " QUOTA_COLUMNS ")"
                   " VALUES ($1, coalesce($2, $1), $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"
                   " ON CONFLICT (id) DO UPDATE SET name = coalesce($2, tenants.name),"
                   " (qos, policy_id, " QUOTA_COLUMNS ") = ($4, $5, $6, $7, $8, $9, $10, $11, $12)",
                   SQL_TEXT(request->tenant_id), SQL_TEXT(spec->name), SQL_INT(time(NULL)),
                   SQL_TEXT(qos), sql_policy(&spec->settings),
                   SQL_INT(limits[QUOTA_CAPACITY_BYTES]), SQL_INT(limits[QUOTA_VOLUMES]),
                   SQL_INT(limits[QUOTA_SNAPSHOTS]), SQL_INT(limits[QUOTA_SESSIONS]),
                   SQL_INT(limits[QUOTA_QUEUE_PAIRS]), SQL_INT(limits[QUOTA_MEMORY_REGIONS]),
                   SQL_INT(limits[QUOTA_PINNED_BYTES]));
}

/* Rates per GiB go by the quota of capacity. */
static bool qos_differs(const struct tenant_spec *a, const struct tenant_spec *b)
{
    return !settings_are_equal(&a->settings, &b->settings) ||
           (!settings_are_empty(&a->settings) &&
            a->limits.of[QUOTA_CAPACITY_BYTES] != b->limits.of[QUOTA_CAPACITY_BYTES]);
}

static bool concerns_node(const struct tenant_spec *old, const struct tenant_spec *new)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        if (old->limits.of[key] != new->limits.of[key])
            return true;
    }
    return qos_differs(old, new);
}

static int tell_node(struct request *request)
{
    int r = settings_record_change(request, request->tenant_id);

    return r < 0 ? r
                 : sql_run(request->db, "UPDATE tenants SET node_id = $2 WHERE id = $1",
                           SQL_TEXT(request->tenant_id), SQL_TEXT(request->visit.status.id));
}

/* Only a change that concerns the node needs it to be there. */
static int apply(struct request *request, const struct tenant_spec *old,
                 const struct tenant_spec *new, unsigned status)
{
    int r = store(request, new);

    if (r == 0 && concerns_node(old, new))
        r = tell_node(request);
    if (r == 0 && qos_differs(old, new))
        r = admission_check_tenant(request);
    bool volumes_reserve_more = r > 0;
    if (r >= 0)
        r = settings_push(request, new->settings.policy_id, request->tenant_id);
    if (r == 0)
        r = reply_tenant(request, status);
    if (r < 0 || !volumes_reserve_more)
        return r;
    return reply_warning(request, "volume_reservations",
                         json_string("The tenant's volumes reserve more than the tenant does, and "
                                     "keep that until their own QoS is changed."));
}

static int repeat_create(struct request *request, const struct tenant_spec *wanted)
{
    struct tenant_spec found;
    int r = load_spec(request, &found);

    if (r < 0)
        return r;
    if (memcmp(&found.limits, &wanted->limits, sizeof(found.limits)) != 0 ||
        !settings_are_equal(&found.settings, &wanted->settings))
        return refuse(request, 409, "name_taken",
                      "The tenant '%s' exists with another quota or QoS.", wanted->name);
    return apply(request, &found, wanted, 200);
}

int tenants_create(struct request *request)
{
    const struct tenant_spec plain = {.limits = quota_unlimited()};
    struct tenant_spec spec = plain;
    int r = read_spec(request, JSON_REQUIRED, &spec);

    if (r < 0)
        return r;
    r = catalog_get_id(request->db, request->tenant_id, "SELECT id FROM tenants WHERE name = $1",
                       SQL_TEXT(spec.name));
    if (r != -ENOENT)
        return r < 0 ? r : repeat_create(request, &spec);
    id_generate(request->tenant_id, "ten");
    return apply(request, &plain, &spec, 201);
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
    struct tenant_spec old;
    int r = load_spec(request, &old);

    if (r < 0)
        return r;
    struct tenant_spec new = old;
    r = read_spec(request, JSON_OPTIONAL, &new);
    if (r == 0)
        r = catalog_has_row(request->db, "SELECT 1 FROM tenants WHERE name = $1 AND id <> $2",
                            SQL_TEXT(new.name), SQL_TEXT(request->tenant_id));
    if (r > 0)
        return refuse(request, 409, "name_taken", "Another tenant has the name '%s'.", new.name);
    return r < 0 ? r : apply(request, &old, &new, 200);
}

/* Nothing depends on the tombstone, so it is left to the reconciler. */
static int remove_tenant(struct request *request)
{
    char node_id[ID_SIZE] = "";
    int r =
        catalog_get_id(request->db, node_id, "DELETE FROM tenants WHERE id = $1 RETURNING node_id",
                       SQL_TEXT(request->tenant_id));

    if (r < 0 || !*node_id)
        return r == -ENOENT ? 0 : r;
    return change_record_tombstone(request->db, node_id, request->tenant_id);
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
        r = remove_tenant(request);
    return r < 0 ? r : reply_done(request);
}
