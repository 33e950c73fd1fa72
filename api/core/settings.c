#include "api/core/settings.h"

#include "api/catalog/policies.h"
#include "api/catalog/subscriptions.h"
#include "api/core/node_shares.h"
#include "api/core/push.h"

int settings_find_policy(struct op *op, struct qos_settings *settings)
{
    const char *name = settings->policy_name;
    struct policy policy = {0};
    int r =
        *name ? refuse_if_missing(op, policies_load(op->db, name, &policy), "QoS policy", name) : 0;

    TEXT_SET(settings->policy_id, policy.id);
    TEXT_SET(settings->policy_name, policy.name);
    settings->of_policy = policy.qos;
    return r;
}

int settings_record_change(struct op *op, const char *id)
{
    int r = op->is_cluster ? 0
                           : op_require_node(op, NULL)
                                 ?: subscriptions_add(op->db, op->calls.status.id, id);

    return r ?: subscriptions_notify(op->db, id) ?: node_shares_reconsider(op->db, id);
}

int settings_commit_and_push(struct op *op, const char *id)
{
    enum object_kind kind = kind_of(id);
    bool has_subscribers = kind == KIND_TENANT || kind == KIND_POLICY;
    int r = op_commit(op) ?: (has_subscribers ? push_to_subscribers : push_object)(&op->calls, id);

    if (r >= 0 && op->is_cluster && kind == KIND_TENANT)
        push_shares(&op->calls, id);
    return r < 0 ? r : op_begin(op);
}
