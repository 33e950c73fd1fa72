#include "api/catalog/policies.h"
#include "api/http/reply.h"
#include "api/ops/policies.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"

static int load(struct request *request, const char *name, struct policy *policy)
{
    return refuse_if_missing(&request->op, policies_load(request->op.db, name, policy),
                             "QoS policy", name);
}

static int reply_policy(struct request *request, unsigned status, const char *name)
{
    struct policy policy;

    return load(request, name, &policy)
               ?: reply_record(request, status, &policy_type, SHOWN, &policy);
}

/* Settings that depend on a size are checked for each user of the policy instead. */
static int read_policy(struct request *request, enum field_trait trait, struct policy *policy)
{
    static const struct qos none;
    struct json_fields fields;
    struct error reason;
    int r = request_fields(request, &fields)
                ?: record_read(&policy_type, SHOWN, trait, &fields, policy);

    if (r < 0)
        return r;
    const struct qos resolved = qos_resolve(&policy->qos, &none, 0);
    if (!qos_scales(&policy->qos, &none) && qos_check(&resolved, &reason) < 0)
        json_field_refuse(&fields, "qos", "cannot be enforced: %s", reason.text);
    return http_fields_finish(request->http, &fields);
}

int create_policy(struct request *request)
{
    struct policy policy = {0};
    int r = read_policy(request, SET_AT_CREATION, &policy) ?: policy_create(&request->op, &policy);

    return r < 0 ? r : reply_policy(request, created_status(r), policy.id);
}

int list_policies(struct request *request)
{
    return reply_page(request, &policy_list, NULL);
}

int get_policy(struct request *request)
{
    return reply_policy(request, 200, request->item);
}

int update_policy(struct request *request)
{
    struct policy old;
    int r = load(request, request->item, &old);

    if (r < 0)
        return r;
    struct policy new = old;
    r = read_policy(request, SET_BY_PATCH, &new) ?: policy_change(&request->op, &old, &new);
    return r ?: reply_policy(request, 200, old.id);
}

int delete_policy(struct request *request)
{
    return policy_delete(&request->op, request->item) ?: reply_done(request);
}
