#include "api/ops/policies.h"

#include "api/catalog/policies.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenant_defaults.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/warnings.h"

enum {
    POLICIES_MAX = 1000
};

static int add(struct op *op, struct policy *policy)
{
    uint64_t count = 0;
    int r = policies_count(op->db, &count);

    if (count >= POLICIES_MAX)
        return refuse(op, "limit_reached", "There can be at most %d QoS policies.", POLICIES_MAX);
    kind_new_id(KIND_POLICY, policy->id);
    policy->created_at = time(NULL);
    return r ?: settings_record_change(op, policy->id) ?: policies_insert(op->db, policy);
}

int policy_create(struct op *op, struct policy *wanted)
{
    struct policy found;
    int r = policies_load(op->db, wanted->name, &found);

    if (r == -ENOENT)
        return add(op, wanted) ?: settings_commit_and_push(op, wanted->id) ?: 1;
    if (r < 0)
        return r;
    if (record_find_difference(&policy_type, SET_AT_CREATION, SHOWN, &found, wanted))
        return refuse(op, "name_taken", "The QoS policy '%s' exists with other settings.",
                      found.name);
    *wanted = found;
    return settings_commit_and_push(op, found.id);
}

int policy_change(struct op *op, const struct policy *old, const struct policy *new)
{
    const char *id = old->id;
    struct policy named;
    int r = policies_load(op->db, new->name, &named);

    if (r == 0 && !text_equals(named.id, id))
        return refuse(op, "name_taken", "Another QoS policy has the name '%s'.", new->name);
    r = ignore_missing(r) ?: policies_update(op->db, old, new) ?: settings_record_change(op, id);
    r = r ?: admission_check_users(op, id) ?: settings_commit_and_push(op, id);
    r = r ?: warn_of_unreached_node(op, id) ?: warn_of_nvme_wait(op, id, NVME_LIMITS_CHANGED);
    return r ?: warn_of_shared_session(op, id);
}

static int require_unused(struct op *op, const char *id)
{
    struct tenant_defaults defaults;
    int r = tenant_defaults_load(op->db, &defaults);

    if (r == 0 && text_equals(defaults.qos.policy_id, id))
        return refuse(op, "in_use",
                      "The tenant defaults give this policy to new tenants. Change them first.");
    r = r ?: policies_is_in_use(op->db, id);
    return r > 0 ? refuse(op, "in_use", "A tenant or a volume has this policy.") : r;
}

/* Nothing depends on the tombstone, so it is left to the reconciler. */
int policy_delete(struct op *op, const char *name)
{
    struct policy policy;
    int r = policies_load(op->db, name, &policy);

    if (r < 0)
        return ignore_missing(r);
    r = require_unused(op, policy.id);
    return r ?: policies_remove(op->db, policy.id) ?: subscriptions_end(op->db, policy.id);
}
