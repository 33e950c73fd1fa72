#include "api/core/failover_target.h"

#include "api/catalog/volumes.h"
#include "api/core/qos_admission.h"

/* Returns the node's shortfall, and says what it lacks. */
static int find_shortfall(struct op *op, const struct failover_group *group,
                          struct failover_target *target)
{
    struct shortfall_causes causes;
    int shortfall = failover_shortfall(op->db, group, target->node_id, &causes);

    if (shortfall > 0 && *causes.unserved)
        error_format(&target->flaw,
                     "Hosts cannot reach it with the protocol '%s', which attachments use.",
                     causes.unserved);
    else if (shortfall > 0)
        error_format(
            &target->flaw,
            "Hosts cannot reach it with the protocol '%s' without TLS, which they may lack.",
            causes.only_with_tls);
    return shortfall;
}

static int try_arrival(struct op *op, const struct failover_group *group, const char *node_id)
{
    return volumes_try_on_node(op->db, group->tenant_id, group->node_id, group->pool, node_id)
               ?: admission_check_pool(op, group->tenant_id, node_id, group->pool);
}

/* Returns 1 if the node can enforce the QoS of the tenant and its volumes. It changes nothing. */
static int admits(struct op *op, const struct failover_group *group, struct failover_target *target)
{
    int r = catalog_try(op->db, false, try_arrival(op, group, target->node_id));

    if (!op_was_refused(op))
        return r ?: 1;
    if (!*target->flaw.text)
        target->flaw = op->problem->detail;
    op_clear_problem(op);
    return 0;
}

/* Of the candidates with the least shortfall, takes the first that admits the volumes, or else the
 * very first. Returns that shortfall, or -ENOENT without a candidate. */
static int pick(struct op *op, const struct failover_group *group, const json_t *ids,
                struct failover_target *best)
{
    int least = -ENOENT;

    for_each_id (id, ids) {
        struct failover_target each = {0};

        TEXT_SET(each.node_id, id);
        int shortfall = find_shortfall(op, group, &each);
        if (shortfall < 0 || (least >= 0 && shortfall > least))
            return shortfall < 0 ? shortfall : least;
        int admitted = admits(op, group, &each);
        if (least < 0 || admitted > 0)
            *best = each;
        least = shortfall;
        if (admitted)
            return admitted < 0 ? admitted : least;
    }
    return least;
}

int failover_target_choose(struct op *op, const struct failover_group *group,
                           enum target_standard standard, struct failover_target *target)
{
    json_auto_t *ids = NULL;
    struct shortfall_causes causes;

    *target = (struct failover_target){0};
    int shortfall = failover_list_candidates(op->db, group, &ids) ?: pick(op, group, ids, target);
    if (shortfall < 0)
        return ignore_missing(shortfall);
    if (standard != TARGET_ONLY_HELPS)
        return standard == TARGET_ANY || !*target->flaw.text;
    int r = failover_has_working_attachment(op->db, group);
    if (r != 0)
        return MIN(r, 0);
    r = failover_shortfall(op->db, group, group->node_id, &causes);
    return r < 0 ? r : shortfall < r;
}
