#include "api/core/node_shares.h"

#include "api/catalog/outbox.h"
#include "api/catalog/shares.h"
#include "api/catalog/tenants.h"
#include "quota/shares_json.h"

struct share_plan {
    struct sql_db *db;
    struct tenant tenant;
    struct node_share *before;
    struct claimant *after;
    size_t count;
};

static void share_plan_done(struct share_plan *plan)
{
    free(plan->before);
    free(plan->after);
}

static bool has_limits(const struct tenant *tenant)
{
    const struct qos qos = tenant_qos(tenant);
    bool has_quota = false;

    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        has_quota |= tenant->quota.of[key] != QUOTA_UNLIMITED;
    return has_quota || qos_has_limit(&qos);
}

/* Only a confirmation shows that a node has let go of something. */
static bool holds_too_much(const struct claimant *claimant)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        if (claimant->held.of[key] >
            MAX(claimant->share.quota.of[key], claimant->demand.use.quota.of[key]))
            return claimant->is_reachable;
    }
    return false;
}

static int store_share(const struct share_plan *plan, const struct node_share *before,
                       const struct claimant *after)
{
    bool is_new = !before->has_share ||
                  memcmp(&after->share, &before->claimant.share, sizeof(after->share)) != 0;

    if (!is_new && (before->is_unconfirmed || !holds_too_much(after)))
        return 0;
    return shares_store(plan->db, plan->tenant.id, before->node_id, after)
               ?: outbox_add(plan->db, before->node_id, plan->tenant.id);
}

/* An ended session keeps its grant until its client has gone. */
static bool is_idle(const struct claimant *claimant)
{
    return !claimant->sessions &&
           !(claimant->is_reachable && claimant->demand.use.quota.of[QUOTA_SESSIONS]);
}

/* Takes the idle nodes out of the plan, and makes the others its claimants. */
static int drop_idle(struct share_plan *plan)
{
    size_t kept = 0;
    int r = (plan->after = calloc(plan->count + 1, sizeof(*plan->after))) ? 0 : -ENOMEM;

    for (size_t i = 0; r == 0 && i < plan->count; i++) {
        const struct node_share share = plan->before[i];

        if (is_idle(&share.claimant)) {
            r = shares_remove(plan->db, plan->tenant.id, share.node_id)
                    ?: outbox_add(plan->db, share.node_id, plan->tenant.id);
        } else {
            plan->before[kept] = share;
            plan->after[kept++] = share.claimant;
        }
    }
    plan->count = kept;
    return r;
}

static int withdraw_all(struct sql_db *db, const char *tenant_id)
{
    json_auto_t *nodes = NULL;
    int r = shares_withdraw_all(db, tenant_id, &nodes);

    for_each_id (node_id, nodes)
        r = r ?: outbox_add(db, node_id, tenant_id);
    return r;
}

static int divide(struct sql_db *db, const char *tenant_id)
{
    AUTO(share_plan_done) struct share_plan plan = {.db = db};
    int r = tenants_set_unbalanced(db, tenant_id, false);

    r = MIN(r, 0) ?: tenants_load(db, tenant_id, &plan.tenant);
    if (r < 0 || !has_limits(&plan.tenant))
        return r ?: withdraw_all(db, tenant_id);
    const struct qos qos = tenant_qos(&plan.tenant);
    r = shares_load_all(db, tenant_id, &plan.before, &plan.count) ?: drop_idle(&plan);
    if (r == 0)
        shares_divide(&plan.tenant.quota, &qos, plan.after, plan.count);
    for (size_t i = 0; r == 0 && i < plan.count; i++)
        r = store_share(&plan, &plan.before[i], &plan.after[i]);
    return r; // NOLINT(clang-analyzer-unix.Malloc): it does not know AUTO
}

static int unbalance(struct sql_db *db, const char *tenant_id)
{
    int r = tenants_set_unbalanced(db, tenant_id, true);

    return MIN(r, 0);
}

int node_shares_enter(struct sql_db *db, const struct session *session)
{
    struct tenant tenant;
    int r = tenants_load(db, session->tenant_id, &tenant)
                ?: shares_ask(db, tenant.id, session->node_id, has_limits(&tenant));

    return r < 0 || !has_limits(&tenant) ? r : divide(db, tenant.id);
}

int node_shares_leave(struct sql_db *db, const struct session *session)
{
    struct node_share share;
    int r = shares_load(db, session->tenant_id, session->node_id, &share);

    if (r < 0)
        return ignore_missing(r);
    return share.has_share ? unbalance(db, session->tenant_id)
                           : shares_remove_with_session(db, session);
}

int node_shares_reconsider(struct sql_db *db, const char *id)
{
    json_auto_t *tenants = NULL;

    return shares_list_tenants(db, id, &tenants) ?: ids_apply(db, tenants, divide);
}

int node_shares_divide_if_unbalanced(struct sql_db *db, const char *tenant_id)
{
    int r = tenants_set_unbalanced(db, tenant_id, false);

    return r > 0 ? divide(db, tenant_id) : r;
}

int node_shares_start_afresh(struct sql_db *db, const char *node_id)
{
    int r = tenants_unbalance_on_node(db, node_id) ?: shares_forget_node(db, node_id);

    return r ?: shares_add_for_sessions(db, node_id) ?: tenants_unbalance_on_node(db, node_id);
}

int node_shares_note_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                            const json_t *reported)
{
    const struct demand demand = demand_from_json(reported);
    struct node_share known;
    int r = shares_load(db, tenant_id, node_id, &known);

    if (r < 0 || !known.has_share || !demand_differs(&demand, &known.claimant.demand))
        return ignore_missing(r);
    return shares_store_demand(db, tenant_id, node_id, &demand,
                               demand.refusals > known.claimant.demand.refusals)
               ?: unbalance(db, tenant_id);
}

/* From now on the node grants only within its share, but what it has granted stays. */
int node_shares_confirm(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const json_t *demand)
{
    const struct quota_amounts granted = demand_from_json(demand).use.quota;
    struct node_share known;
    int r = demand ? shares_load(db, tenant_id, node_id, &known) : -ENOENT;

    if (r < 0)
        return ignore_missing(r);
    struct quota_amounts held = known.claimant.share.quota;
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        held.of[key] = MAX(held.of[key], granted.of[key]);
    r = shares_store_held(db, tenant_id, node_id, &held) ?: unbalance(db, tenant_id);
    return r ?: node_shares_note_demand(db, tenant_id, node_id, demand);
}
