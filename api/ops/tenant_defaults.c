#include "api/ops/tenant_defaults.h"

#include "api/catalog/policies.h"
#include "api/catalog/tenant_defaults.h"
#include "api/catalog/tenants.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"

int tenant_defaults_change(struct op *op, struct tenant_defaults *new)
{
    return settings_find_policy(op, &new->qos) ?: admission_check_defaults(op, new)
               ?: tenant_defaults_store(op->db, new);
}

static int choose_defaults(struct sql_db *db, const char *name, struct tenant *draft)
{
    struct tenant_defaults current;
    struct tenant found;
    char id[ID_SIZE];
    int r = tenants_find(db, name, id) ?: tenants_load(db, id, &found);

    if (r == 0)
        TEXT_SET(draft->defaults, found.defaults);
    if (r != -ENOENT)
        return r;
    return tenant_defaults_load(db, &current) ?: tenant_defaults_format(&current, draft->defaults);
}

/* The policy of earlier defaults may be gone, and a request that never named it is not to blame. */
static int drop_deleted_policy(struct sql_db *db, struct qos_settings *settings)
{
    struct policy policy;
    int r = *settings->policy_name ? policies_load(db, settings->policy_name, &policy) : 0;

    if (r == -ENOENT)
        *settings->policy_name = '\0';
    return ignore_missing(r);
}

int tenant_draft(struct op *op, const char *name, struct tenant *draft)
{
    *draft = tenant_new();
    return choose_defaults(op->db, name, draft) ?: tenant_apply_defaults(draft)
               ?: drop_deleted_policy(op->db, &draft->qos);
}
