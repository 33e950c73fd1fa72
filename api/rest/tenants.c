#include "api/catalog/tenants.h"
#include "api/core/volume_rules.h"
#include "api/http/reply.h"
#include "api/ops/tenant_defaults.h"
#include "api/ops/tenants.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"

static int reply_tenant(struct request *request, unsigned status)
{
    const char *id = request->op.subject.tenant_id;
    struct tenant tenant;

    return refuse_if_missing(&request->op, tenants_load(request->op.db, id, &tenant), "tenant", id)
               ?: reply_record(request, status, &tenant_type, SHOWN, &tenant);
}

static bool names_limits(const struct request *request)
{
    const json_t *body = request->http->body;

    return json_object_get(body, "quota") || json_object_get(body, "qos") ||
           json_object_get(body, "qos_policy");
}

static bool is_valid_without_defaults(const struct request *request)
{
    struct json_fields fields = json_fields_of(request->http->body);
    struct tenant tenant = tenant_new();

    return record_read(&tenant_type, SHOWN, SET_AT_CREATION, &fields, &tenant) == 0 &&
           json_fields_finish(&fields) == 0;
}

/* A refusal of QoS may be about a setting that the request does not have. */
static void point_to_defaults(struct request *request)
{
    struct problem *problem = request->op.problem;
    const char *code = problem->code ?: "";

    if (text_equals(code, "qos_unenforceable") || text_equals(code, "reservation_exceeded") ||
        (text_equals(code, "invalid_request") && is_valid_without_defaults(request)))
        error_format(&problem->detail,
                     "%s What the request does not name comes from the tenant defaults.",
                     problem->detail.text);
}

int create_tenant(struct request *request)
{
    struct op *op = &request->op;
    struct json_fields fields;
    struct tenant tenant;
    int r = request_fields(request, &fields)
                ?: tenant_draft(op, json_optional_text(fields.object, "name"), &tenant);

    if (r != 0)
        return r;
    bool has_defaults = *tenant.defaults;
    r = record_read(&tenant_type, SHOWN, SET_AT_CREATION, &fields, &tenant)
            ?: http_fields_finish(request->http, &fields);
    r = r
            ?: tenant_create(op, &tenant, has_defaults || names_limits(request),
                             op->subject.tenant_id);
    if (r < 0 && has_defaults)
        point_to_defaults(request);
    return r < 0 ? r : reply_tenant(request, created_status(r));
}

static bool keeps(const struct request *request, const void *record)
{
    const struct tenant *tenant = record;

    return query_allows(request, "state", tenant_state_names[tenant->state]) &&
           query_allows_labels(request, tenant->labels);
}

int list_tenants(struct request *request)
{
    return reply_listing(request, &(struct listing){&tenant_list, .keeps = keeps});
}

int get_tenant(struct request *request)
{
    return reply_tenant(request, 200);
}

int update_tenant(struct request *request)
{
    struct op *op = &request->op;
    struct json_fields fields;
    struct tenant old;
    int r = tenant_load_unless_deleting(op, op->subject.tenant_id, &old)
                ?: request_fields(request, &fields);

    if (r != 0)
        return r;
    struct tenant new = old;
    bool is_suspended = old.state == TENANT_SUSPENDED;
    json_field_bool(&fields, "suspended", JSON_OPTIONAL, &is_suspended);
    new.state = is_suspended ? TENANT_SUSPENDED : TENANT_ACTIVE;
    r = record_read(&tenant_type, SHOWN, SET_BY_PATCH, &fields, &new);
    r = r ?: http_fields_finish(request->http, &fields);
    return r ?: tenant_change(op, &old, &new, names_limits(request)) ?: reply_tenant(request, 200);
}

int delete_tenant(struct request *request)
{
    struct op *op = &request->op;
    const char *id = op->subject.tenant_id;
    bool force;
    int r = query_read_flag(request, "force", &force);

    if (r == 0 && *id && force)
        return tenant_delete_by_force(op, id) ?: reply_tenant(request, 202);
    return r ?: (*id ? tenant_delete(op, id) : 0) ?: reply_done(request);
}
