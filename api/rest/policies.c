#include "api/rest/policies.h"

#include <string.h>
#include <time.h>

#include "api/catalog/subscriptions.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/warnings.h"
#include "api/http/reply.h"

enum {
    POLICIES_MAX = 1000
};

#define SELECT_POLICIES "SELECT id, qos, created_at, name FROM qos_policies"

struct policy {
    char id[ID_SIZE];
    struct qos qos;
};

static json_t *render_policy(struct sql_row *row)
{
    return json_pack("{ss ss so so}", "id", sql_text(row, 0), "name", sql_text(row, 3), "qos",
                     json_loads(sql_text(row, 1), 0, NULL), "created_at",
                     render_time(sql_int(row, 2)));
}

static int reply_policy(struct request *request, unsigned status, const char *id)
{
    int r = reply_row(request, status, render_policy, SELECT_POLICIES " WHERE id = $1", id);

    return r == -ENOENT ? refuse_missing(request, "QoS policy", id) : r;
}

static int find(struct request *request, const char *name, struct policy *policy)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_get(request->db, &row, SELECT_POLICIES " WHERE id = $1 OR name = $1", SQL_TEXT(name));

    if (r < 0)
        return r;
    sql_copy_text(row, 0, policy->id, ID_SIZE);
    return qos_parse(sql_text(row, 1), &policy->qos);
}

static int find_in_path(struct request *request, struct policy *policy)
{
    int r = find(request, request->item, policy);

    return r == -ENOENT ? refuse_missing(request, "QoS policy", request->item) : r;
}

/* What depends on a size is checked for each user instead. */
static int read_policy(struct request *request, enum json_presence presence, const char **name,
                       struct qos *qos)
{
    static const struct qos none;
    struct json_fields fields;
    struct error reason;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", presence, name);
    qos_read(&fields, "qos", qos);
    const struct qos resolved = qos_resolve(qos, &none, 0);
    if (!qos_scales(qos, &none) && qos_check(&resolved, &reason) < 0)
        json_field_refuse(&fields, "qos", "cannot be enforced: %s", reason.text);
    return http_fields_finish(request->http, &fields);
}

static int check_count(struct request *request)
{
    uint64_t count;
    int r = sql_get_count(request->db, &count, "SELECT count(*) FROM qos_policies");

    if (r == 0 && count >= POLICIES_MAX)
        return refuse(request, 409, "limit_reached", "There can be at most %d QoS policies.",
                      POLICIES_MAX);
    return r;
}

/* Without a name, it keeps the one it has. */
static int store(struct request *request, const struct policy *policy, const char *name)
{
    char text[QOS_TEXT_SIZE];
    int r = qos_format(text, qos_to_json(&policy->qos));

    if (r == 0)
        r = settings_record_change(request, policy->id);
    if (r < 0)
        return r;
    return sql_run(request->db,
                   "INSERT INTO qos_policies (id, name, qos, created_at)"
                   " VALUES ($1, coalesce($2, $1), $3, $4) ON CONFLICT (id) DO UPDATE"
                   " SET name = coalesce($2, qos_policies.name), qos = $3",
                   SQL_TEXT(policy->id), SQL_TEXT(name), SQL_TEXT(text), SQL_INT(time(NULL)));
}

static int add(struct request *request, struct policy *policy, const char *name)
{
    int r = check_count(request);

    id_generate(policy->id, "qos");
    return r < 0 ? r : store(request, policy, name);
}

int policies_create(struct request *request)
{
    struct policy wanted = {0}, found = {0};
    const char *name = NULL;
    int r = read_policy(request, JSON_REQUIRED, &name, &wanted.qos);

    if (r < 0)
        return r;
    r = find(request, name, &found);
    if (r == 0 && memcmp(&found.qos, &wanted.qos, sizeof(wanted.qos)) != 0)
        return refuse(request, 409, "name_taken", "The QoS policy '%s' exists with other settings.",
                      name);
    bool is_new = r == -ENOENT;
    if (is_new)
        r = add(request, &wanted, name);
    const char *id = is_new ? wanted.id : found.id;
    if (r == 0)
        r = settings_push(request, id);
    return r < 0 ? r : reply_policy(request, is_new ? 201 : 200, id);
}

int policies_list(struct request *request)
{
    return reply_page(request, render_policy,
                      SELECT_POLICIES " WHERE name > $1 ORDER BY name LIMIT $2", NULL);
}

int policies_get(struct request *request)
{
    struct policy policy;
    int r = find_in_path(request, &policy);

    return r < 0 ? r : reply_policy(request, 200, policy.id);
}

static int check_name_is_free(struct request *request, const char *id, const char *name)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM qos_policies WHERE name = $1 AND id <> $2",
                            SQL_TEXT(name), SQL_TEXT(id));

    return r > 0 ? refuse(request, 409, "name_taken", "Another QoS policy has the name '%s'.", name)
                 : r;
}

int policies_update(struct request *request)
{
    struct policy policy;
    const char *name = NULL;
    int r = find_in_path(request, &policy);

    if (r == 0)
        r = read_policy(request, JSON_OPTIONAL, &name, &policy.qos);
    if (r == 0)
        r = check_name_is_free(request, policy.id, name);
    if (r == 0)
        r = store(request, &policy, name);
    if (r == 0)
        r = admission_check_users(request, policy.id);
    if (r == 0)
        r = settings_push(request, policy.id);
    if (r == 0)
        r = reply_policy(request, 200, policy.id) ?: settings_warn_of_absence(request, policy.id);
    r = r ?: nvme_wait_check_change(request, policy.id);
    return r < 0 ? r : settings_warn_of_sharing(request, policy.id);
}

/* Nothing depends on the tombstone, so it is left to the reconciler. */
int policies_delete(struct request *request)
{
    struct policy policy;
    int r = find(request, request->item, &policy);

    if (r < 0)
        return r == -ENOENT ? reply_done(request) : r;
    r = catalog_has_row(request->db,
                        "SELECT 1 FROM tenants WHERE policy_id = $1"
                        " UNION ALL SELECT 1 FROM volumes WHERE policy_id = $1",
                        SQL_TEXT(policy.id));
    if (r > 0)
        return refuse(request, 409, "in_use", "A tenant or a volume has this policy.");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM qos_policies WHERE id = $1", SQL_TEXT(policy.id))
                ?: holders_dismiss(request->db, policy.id);
    return r < 0 ? r : reply_done(request);
}
