#include "api/core/placement.h"

#include "api/core/pool_space.h"

struct search {
    struct op *op;
    const char *tenant_id;
    const struct placement_constraints *constraints;
    placement_attempt *attempt;
    void *context;
    struct problem first_refusal;
};

static int try_node(struct search *search, const char *node_id)
{
    struct op *op = search->op;
    struct node_pool pool;

    return pool_load(op, node_id, search->constraints->pool, &pool)
               ?: catalog_try(op->db, true, search->attempt(op, &pool, search->context));
}

/* Returns 1 if one of the candidates has taken the volume. */
static int try_all(struct search *search, enum candidate_filter filter)
{
    struct op *op = search->op;
    json_auto_t *nodes = NULL;
    int r = pools_list_candidates(op->db, search->constraints, filter, search->tenant_id, &nodes);

    for_each_id (node_id, nodes) {
        int tried = r ?: try_node(search, node_id);

        if (tried == 0 || !op_was_refused(op))
            return tried ?: 1;
        if (!search->first_refusal.code)
            search->first_refusal = *op->problem;
        op_clear_problem(op);
    }
    return r;
}

static int refuse_without_candidate(struct op *op, const struct placement_constraints *constraints)
{
    uint64_t named = 0, in_zone = 0;
    int r = pools_count_matching(op->db, constraints, &named, &in_zone);

    if (r < 0 || !named)
        return refuse_if_missing(op, r ?: -ENOENT, "pool", constraints->pool);
    if (!in_zone)
        return refuse(op, "not_found", "The pool '%s' does not exist in the zone '%s'.",
                      constraints->pool, constraints->zone);
    return refuse(op, "node_unavailable",
                  "No storage node that is asked for takes new volumes in the pool '%s': each is "
                  "cordoned, or does not answer.",
                  constraints->pool);
}

int placement_try(struct op *op, const char *tenant_id, struct placement_constraints constraints,
                  placement_attempt *attempt, void *context)
{
    struct search search = {op, tenant_id, &constraints, attempt, .context = context};
    char default_pool[NODE_TEXT_SIZE];
    int r = constraints.node_id || !op->is_cluster ? op_require_node(op, constraints.node_id) : 0;

    constraints.node_id = constraints.node_id ?: op->calls.status.id;
    if (r == 0 && !constraints.pool)
        r = pools_find_default(op->db, constraints.node_id, default_pool);
    if (r == -ENOENT)
        return refuse(op, "node_unavailable", "No storage node has a pool.");
    constraints.pool = constraints.pool ?: default_pool;
    /* Hosts will want to attach a volume that moves in the same way as before. */
    if (r == 0 && constraints.leaves_node_id && !constraints.node_id)
        r = try_all(&search, CANDIDATES_LISTENING_ALIKE);
    r = r ?: try_all(&search, CANDIDATES_ANY);
    /* Some QoS settings can be enforced only where the tenant is already. */
    if (r == 0 && search.first_refusal.code && !constraints.node_id)
        r = try_all(&search, CANDIDATES_OF_TENANT);
    if (r != 0 || !search.first_refusal.code)
        return r ? MIN(r, 0) : refuse_without_candidate(op, &constraints);
    *op->problem = search.first_refusal;
    return -ECANCELED;
}
