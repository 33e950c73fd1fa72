#include "api/rest/tenants.h"

#include <string.h>
#include <time.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/space_accounting.h"
#include "api/core/warnings.h"
#include "api/http/labels.h"
#include "api/http/reply.h"
#include "common/units.h"
#include "quota/limits_json.h"

#define SELECT_TENANTS                                                                             \
    "SELECT id, created_at, state, labels, requests_per_second, "                                  \
    "keep_deleted_seconds, " QUOTA_COLUMNS "," TENANT_SETTINGS ", name FROM tenants t"

enum column {
    ID,
    CREATED_AT,
    STATE,
    LABELS,
    REQUESTS_PER_SECOND,
    KEEP_DELETED_SECONDS,
    QUOTAS,
    SETTINGS = QUOTAS + QUOTA_KEY_COUNT,
};

/* Leaves a setting to the server's option. */
#define UNSET UINT64_MAX

struct tenant_spec {
    const char *name; /* NULL to keep it */
    struct quota_amounts limits;
    struct settings settings;
    char labels[LABELS_TEXT_SIZE];
    uint64_t requests_per_second, keep_deleted_seconds;
    bool suspended;
};

static struct quota_amounts read_limits(struct sql_row *row)
{
    struct quota_amounts limits;

    for (int key = 0; key < QUOTA_KEY_COUNT; key++)
        limits.of[key] = sql_int(row, QUOTAS + key);
    return limits;
}

static json_t *render_tenant(struct sql_row *row)
{
    const struct quota_amounts limits = read_limits(row);
    json_t *tenant =
        json_pack("{ss ss ss so so so so so}", "id", sql_text(row, ID), "name",
                  sql_text(row, sql_column_count(row) - 1), "state", sql_text(row, STATE), "quota",
                  quota_to_json(&limits, 0), "labels", json_loads(sql_text(row, LABELS), 0, NULL),
                  "requests_per_second", render_optional_count(row, REQUESTS_PER_SECOND),
                  "keep_deleted_seconds", render_optional_count(row, KEEP_DELETED_SECONDS),
                  "created_at", render_time(sql_int(row, CREATED_AT)));

    return settings_render(tenant, row, SETTINGS);
}

static int reply_tenant(struct request *request, unsigned status)
{
    int r = reply_row(request, status, render_tenant, SELECT_TENANTS " WHERE id = $1",
                      request->tenant_id);

    return r == -ENOENT ? refuse_missing(request, "tenant", request->tenant_id) : r;
}

static uint64_t setting_at(struct sql_row *row, int column)
{
    return sql_optional_text(row, column) ? (uint64_t)sql_int(row, column) : UNSET;
}

static struct sql_value sql_setting(uint64_t value)
{
    return SQL_INT_IF(value != UNSET, value);
}

static void read_setting(struct json_fields *fields, const char *name, uint64_t least,
                         uint64_t most, uint64_t *value)
{
    json_field_count(fields, name, JSON_OPTIONAL, least, most, value);
    if (json_field_is_null(fields, name))
        *value = UNSET;
}

static int load_spec(struct request *request, struct tenant_spec *spec)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_get(request->db, &row, SELECT_TENANTS " WHERE id = $1", SQL_TEXT(request->tenant_id));

    if (r < 0)
        return r;
    *spec = (struct tenant_spec){
        .limits = read_limits(row),
        .requests_per_second = setting_at(row, REQUESTS_PER_SECOND),
        .keep_deleted_seconds = setting_at(row, KEEP_DELETED_SECONDS),
        .suspended = strcmp(sql_text(row, STATE), "active") != 0,
    };
    sql_copy_text(row, LABELS, spec->labels, sizeof(spec->labels));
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
    read_setting(&fields, "requests_per_second", 1, REQUESTS_PER_SECOND_MAX,
                 &spec->requests_per_second);
    read_setting(&fields, "keep_deleted_seconds", 0, DURATION_MAX_SECONDS,
                 &spec->keep_deleted_seconds);
    if (name_presence == JSON_OPTIONAL)
        json_field_bool(&fields, "suspended", JSON_OPTIONAL, &spec->suspended);
    r = labels_read(&fields, spec->labels);
    if (r == 0)
        r = settings_read(request, &fields, &spec->settings);
    return r < 0 ? r : http_fields_finish(request->http, &fields);
}

#define SET_COLUMNS                                                                                \
    "qos, policy_id, " QUOTA_COLUMNS ", state, labels, requests_per_second, keep_deleted_seconds"
#define SET_VALUES "$4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16"

static int store(struct request *request, const struct tenant_spec *spec)
{
    static const char *const steps[] = {
        ("INSERT INTO tenants (id, name, created_at, " SET_COLUMNS ")"
         " VALUES ($1, coalesce($2, $1), $3, " SET_VALUES ") ON CONFLICT (id) DO UPDATE"
         " SET name = coalesce($2, tenants.name), (" SET_COLUMNS ") = (" SET_VALUES ")"),
        "INSERT INTO metering (tenant_id) VALUES ($1) ON CONFLICT DO NOTHING",
        NULL,
    };
    const uint64_t *limits = spec->limits.of;
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&spec->settings.own));

    if (r < 0)
        return r;
    return sql_run_each(
        request->db, steps, SQL_TEXT(request->tenant_id), SQL_TEXT(spec->name), SQL_INT(time(NULL)),
        SQL_TEXT(qos), sql_policy(&spec->settings), SQL_INT(limits[QUOTA_CAPACITY_BYTES]),
        SQL_INT(limits[QUOTA_VOLUMES]), SQL_INT(limits[QUOTA_SNAPSHOTS]),
        SQL_INT(limits[QUOTA_SESSIONS]), SQL_INT(limits[QUOTA_QUEUE_PAIRS]),
        SQL_INT(limits[QUOTA_MEMORY_REGIONS]), SQL_INT(limits[QUOTA_PINNED_BYTES]),
        SQL_TEXT(spec->suspended ? "suspended" : "active"), SQL_TEXT(spec->labels),
        sql_setting(spec->requests_per_second), sql_setting(spec->keep_deleted_seconds));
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

/* Whether an earlier request for what the node enforces may still be unconfirmed. */
static int may_repeat_failure(struct request *request)
{
    const json_t *body = request->http->body;

    if (!json_object_get(body, "quota") && !json_object_get(body, "qos") &&
        !json_object_get(body, "qos_policy"))
        return 0;
    return catalog_has_row(request->db, "SELECT 1 FROM changes WHERE object_id = $1",
                           SQL_TEXT(request->tenant_id));
}

/* The node only keeps the rest for a restore, so that can wait for the reconciler. */
static int describe_to_node(struct request *request)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM holders WHERE object_id = $1",
                            SQL_TEXT(request->tenant_id));

    if (r <= 0)
        return r;
    r = holders_tell(request->db, request->tenant_id) ?: request_commit(request);
    if (r < 0)
        return r;
    request->visit.is_hurried = true;
    push_to_holders(&request->visit, request->tenant_id);
    request->http->problem = (struct problem){0};
    return request_begin(request);
}

static int enforce(struct request *request, const struct tenant_spec *old,
                   const struct tenant_spec *new, bool *volumes_reserve_more)
{
    int r = settings_record_change(request, request->tenant_id);

    if (r == 0 && qos_differs(old, new))
        r = admission_check_tenant(request);
    *volumes_reserve_more = r > 0;
    return r < 0 ? r : settings_push(request, request->tenant_id);
}

/* Only a change that concerns the node needs it to be there. */
static int apply(struct request *request, const struct tenant_spec *old,
                 const struct tenant_spec *new, unsigned status)
{
    bool volumes_reserve_more = false;
    int r = store(request, new);

    if (r == 0)
        r = concerns_node(old, new) ? 1 : may_repeat_failure(request);
    if (r >= 0)
        r = r ? enforce(request, old, new, &volumes_reserve_more) : describe_to_node(request);
    if (r == 0)
        r = reply_tenant(request, status) ?: settings_warn_of_absence(request, request->tenant_id);
    if (r == 0 && qos_differs(old, new))
        r = nvme_wait_check_change(request, request->tenant_id);
    if (r < 0 || !volumes_reserve_more)
        return r;
    return reply_warning(request, "volume_reservations",
                         json_string("The tenant's volumes reserve more than the tenant does, and "
                                     "keep that until their own QoS is changed."));
}

static int repeat_create(struct request *request, const struct tenant_spec *wanted)
{
    struct tenant_spec found = {0};
    int r = tenants_require_staying(request);

    if (r == 0)
        r = load_spec(request, &found);
    if (r < 0)
        return r;
    if (memcmp(&found.limits, &wanted->limits, sizeof(found.limits)) != 0 ||
        !settings_are_equal(&found.settings, &wanted->settings) ||
        strcmp(found.labels, wanted->labels) != 0 ||
        found.requests_per_second != wanted->requests_per_second ||
        found.keep_deleted_seconds != wanted->keep_deleted_seconds)
        return refuse(request, 409, "name_taken",
                      "The tenant '%s' exists with another quota, QoS or other settings.",
                      wanted->name);
    r = may_repeat_failure(request);
    if (r > 0)
        r = settings_push(request, request->tenant_id);
    return r < 0 ? r : reply_tenant(request, 200);
}

int tenants_create(struct request *request)
{
    const struct tenant_spec plain = {.limits = quota_unlimited(),
                                      .labels = NO_LABELS,
                                      .requests_per_second = UNSET,
                                      .keep_deleted_seconds = UNSET};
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

static bool keeps(const struct request *request, struct sql_row *row)
{
    return query_allows(request, "state", sql_text(row, STATE)) &&
           labels_match(request, sql_text(row, LABELS));
}

int tenants_list(struct request *request)
{
    return reply_listing(request, &(struct listing){render_tenant, keeps,
                                                    .sql = SELECT_TENANTS
                                                    " WHERE name > $1 ORDER BY name LIMIT $2"});
}

int tenants_get(struct request *request)
{
    return reply_tenant(request, 200);
}

int tenants_update(struct request *request)
{
    struct tenant_spec old = {0};
    int r = tenants_require_staying(request);

    if (r == 0)
        r = load_spec(request, &old);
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
