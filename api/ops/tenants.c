#include "api/ops/tenants.h"

#include "api/catalog/metering.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/tokens.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/volume_rules.h"
#include "api/core/warnings.h"

/* Rates per GiB go by the quota of capacity. */
static bool qos_differs(const struct tenant *a, const struct tenant *b)
{
    return !qos_settings_are_equal(&a->qos, &b->qos) ||
           (!qos_settings_are_empty(&a->qos) &&
            a->quota.of[QUOTA_CAPACITY_BYTES] != b->quota.of[QUOTA_CAPACITY_BYTES]);
}

static bool nodes_enforce_difference(const struct tenant *old, const struct tenant *new)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        if (old->quota.of[key] != new->quota.of[key])
            return true;
    }
    return qos_differs(old, new);
}

static int is_unconfirmed(struct sql_db *db, const char *id)
{
    struct change change;
    int r = outbox_find(db, NULL, id, &change);

    return r < 0 ? ignore_missing(r) : 1;
}

/* The nodes keep the other fields only for a restore, so a failure can wait for the reconciler. */
static int inform_nodes(struct op *op, const char *id)
{
    int r = subscriptions_exist(op->db, id);

    if (r <= 0)
        return r;
    r = subscriptions_notify(op->db, id) ?: op_commit(op);
    if (r < 0)
        return r;
    op->calls.is_nonblocking = true;
    push_to_subscribers(&op->calls, id);
    op_clear_problem(op);
    return op_begin(op);
}

/* Returns 1 if the tenant's volumes reserve more than the tenant does. */
static int enforce_on_nodes(struct op *op, const char *id, bool qos_has_changed)
{
    int r = settings_record_change(op, id) ?: qos_has_changed ? admission_check_tenant(op, id) : 0;

    return r < 0 ? r : settings_commit_and_push(op, id) ?: r;
}

/* Only a change that the nodes enforce needs them to be there. */
static int tell_nodes(struct op *op, const struct tenant *old, const struct tenant *new,
                      bool names_limits)
{
    int r = nodes_enforce_difference(old, new) ? 1
            : names_limits                     ? is_unconfirmed(op->db, new->id)
                                               : 0;

    if (r >= 0)
        r = r ? enforce_on_nodes(op, new->id, qos_differs(old, new)) : inform_nodes(op, new->id);
    bool volumes_reserve_more = r > 0;
    r = MIN(r, 0) ?: warn_of_unreached_node(op, new->id);
    if (r == 0 && qos_differs(old, new))
        r = warn_of_nvme_wait(op, new->id, NVME_LIMITS_CHANGED);
    if (r < 0 || !volumes_reserve_more)
        return r;
    return op_warn(op, "volume_reservations",
                   json_string("The tenant's volumes reserve more than the tenant does, and keep "
                               "that until their own QoS is changed."));
}

static int repeat_create(struct op *op, const char *id, const struct tenant *wanted,
                         bool names_limits)
{
    struct tenant found;
    int r = tenant_load_unless_deleting(op, id, &found);

    if (r == 0 && record_find_difference(&tenant_type, SET_AT_CREATION, SHOWN, &found, wanted))
        return refuse(op, "name_taken",
                      "The tenant '%s' exists with another quota, QoS or other settings.",
                      found.name);
    if (r == 0 && names_limits)
        r = is_unconfirmed(op->db, id);
    return r > 0 ? settings_commit_and_push(op, id) : r;
}

int tenant_create(struct op *op, struct tenant *wanted, bool names_limits, char id[ID_SIZE])
{
    const struct tenant blank = tenant_new();
    int r = settings_find_policy(op, &wanted->qos) ?: tenants_find(op->db, wanted->name, id);

    if (r != -ENOENT)
        return r ?: repeat_create(op, id, wanted, names_limits);
    memcpy(id, wanted->id, ID_SIZE);
    r = tenants_insert(op->db, wanted) ?: metering_add_tenant(op->db, id);
    return r ?: tell_nodes(op, &blank, wanted, names_limits) ?: 1;
}

int tenant_change(struct op *op, const struct tenant *old, struct tenant *new, bool names_limits)
{
    char named[ID_SIZE];
    int r = settings_find_policy(op, &new->qos) ?: tenants_find(op->db, new->name, named);

    if (r == 0 && !text_equals(named, old->id))
        return refuse(op, "name_taken", "Another tenant has the name '%s'.", new->name);
    r = ignore_missing(r) ?: tenants_update(op->db, old, new);
    return r ?: tell_nodes(op, old, new, names_limits);
}

int tenant_delete(struct op *op, const char *id)
{
    struct tenant tenant;
    uint64_t lost;
    int r = tenants_load(op->db, id, &tenant) ?: volumes_count_lost(op->db, id, &lost);

    if (r == 0 && tenant.used.of[QUOTA_VOLUMES] + tenant.used.of[QUOTA_SNAPSHOTS] + lost)
        return refuse(op, "in_use",
                      "The tenant has volumes, deleted volumes or snapshots. Delete them first, or "
                      "suspend it and delete it with 'force'.");
    r = r ?: tenants_has_objects(op->db, id);
    if (r > 0)
        return refuse(op, "operation_in_progress",
                      "A storage node has yet to confirm that the tenant's last objects are gone. "
                      "Repeat the request later.");
    return r ?: lifecycle_remove_tenant(op->db, id);
}

int tenant_delete_by_force(struct op *op, const char *id)
{
    struct tenant old;
    int r = tenants_load(op->db, id, &old);

    if (r < 0)
        return r;
    if (old.state == TENANT_ACTIVE)
        return refuse(op, "in_use", "Suspend the tenant before deleting it with 'force'.");
    struct tenant new = old;
    new.state = TENANT_DELETING;
    r = tokens_remove_of_tenant(op->db, id) ?: tenants_update(op->db, &old, &new);
    return r ?: subscriptions_notify(op->db, id);
}
