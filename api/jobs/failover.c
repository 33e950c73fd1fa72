#include "api/jobs/failover.h"

#include <inttypes.h>

#include "api/catalog/header.h"
#include "api/core/failover.h"
#include "api/core/failover_target.h"
#include "api/jobs/reconciler.h"
#include "common/lock.h"
#include "common/log_limit.h"

enum {
    RETRY_MS = 1000,
    /* When Ceph or a network fails or returns for all nodes, they do not notice at the same moment:
     * librados reconnects with a backoff of up to 15 s, and a call to a monitor can take 10 s. */
    STRANDED_GRACE_SECONDS = 30,
};

/* One pass over a node's groups. */
struct round {
    bool takes_stranded;
    /* When each waiting group is due to leave, as of the last round and of this one. */
    json_t *old_deadlines, *deadlines;
    uint64_t generation; /* after the last failover, or 0 */

    /* Of the group whose turn it is. */
    struct failover_group group;
    struct failover_target target;
    bool old_node_serves;
};

/* Returns 1 if the group has a reason to leave and somewhere to go. An old copy of the catalog must
 * not take volumes from any node. */
static int find_target(struct op *op, struct round *round)
{
    struct group_status status;
    int r =
        freshness_read(op->db) ? -ECANCELED : failover_load_status(op->db, &round->group, &status);

    if (r != 0)
        return ignore_missing(r);
    bool is_stranded =
        (status.node_is_reachable && status.pool_is_down) || status.has_unserved_session;
    if (round->takes_stranded ? !is_stranded : !status.node_is_leaving)
        return 0;
    round->old_node_serves = status.node_is_reachable && !status.pool_is_down;
    enum target_standard standard = round->takes_stranded ? TARGET_ONLY_HELPS : TARGET_FLAWLESS;
    return failover_target_choose(op, &round->group, round->old_node_serves ? standard : TARGET_ANY,
                                  &round->target);
}

static void report(const struct round *round, bool has_moved)
{
    const struct failover_group *group = &round->group;
    const char *to_id = round->target.node_id, *flaw = round->target.flaw.text;

    if (has_moved)
        log_message(*flaw ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                    "the node %s takes over the volumes of %s in the pool %s from %s%s%s", to_id,
                    group->tenant_id, group->pool, group->node_id,
                    *flaw ? ", for want of a better one: " : "", flaw);
    else if (*flaw && !round->takes_stranded && log_limit_allows("failovers"))
        log_warning("cannot move the volumes of %s in the pool %s off the node %s yet, not even to "
                    "%s: %s",
                    group->tenant_id, group->pool, group->node_id, to_id, flaw);
}

/* A stranded group leaves only once it has had somewhere better to go in every round of the grace
 * period. */
static bool has_waited(const struct service *service, struct round *round, const char *key)
{
    uint64_t grace_seconds = service_node_timeout_seconds(service) + STRANDED_GRACE_SECONDS;
    uint64_t due_ms = json_integer_value(json_object_get(round->old_deadlines, key));

    if (!due_ms) {
        due_ms = monotonic_ms() + grace_seconds * 1000;
        log_warning("the volumes of %s in the pool %s leave the node %s in %" PRIu64
                    " s, unless it can serve them again",
                    round->group.tenant_id, round->group.pool, round->group.node_id, grace_seconds);
    }
    if (monotonic_ms() >= due_ms)
        return true;
    json_object_set_new(round->deadlines, key, json_integer((json_int_t)due_ms));
    return false;
}

/* Returns 1 if the group has gone. */
static int take_step(struct op *op, struct round *round, const char *node_id, const char *key)
{
    struct catalog_header header = {.generation = round->generation};

    round->group = failover_group_of(node_id, key);
    round->target = (struct failover_target){0};
    int found = op_begin(op) ?: find_target(op, round), r = MIN(found, 0);
    bool moves = found > 0 && (!round->takes_stranded || has_waited(op->service, round, key));
    if (moves)
        r = failover_group(op, &round->group, round->target.node_id)
                ?: header_load(op->db, &header);
    round->generation = header.generation;
    r = op_end(op, r);
    if (r == 0)
        report(round, moves);
    return r ?: moves;
}

/* Returns whether any group has gone. A node that still serves pauses a group when it is told, so
 * the next group is not begun until the new node has taken this one. */
static bool run_round(struct service *service, const char *node_id, struct round round)
{
    struct problem problem = {0};
    AUTO(op_done) struct op op = op_start_job(service, &problem);
    struct catalog_header header = {0};
    json_auto_t *keys = NULL;
    bool has_moved = false;
    int r = catalog_read(op.catalog,
                         header_load(db, &header) ?: failover_list_groups(db, node_id, &keys));
    uint64_t pushed = header.generation;

    for_each_id (key, keys) {
        if (r < 0 || !service->is_leader || service->nodes.is_closing)
            continue;
        r = take_step(&op, &round, node_id, key);
        has_moved |= r > 0;
        if (r > 0 && round.old_node_serves) {
            reconcile(service, NULL, pushed, round.generation);
            pushed = round.generation;
        }
    }
    reconcile(service, NULL, pushed, round.generation);
    return has_moved;
}

static void pause_briefly(struct service *service)
{
    latch_wait(&service->closing, monotonic_ms() + RETRY_MS);
}

void fail_over_node(void *service, const char *node_id)
{
    if (!run_round(service, node_id, (struct round){0}))
        pause_briefly(service);
}

void fail_over_stranded(void *service, const char *node_id)
{
    json_auto_t *deadlines = NULL;

    for (;; pause_briefly(service)) {
        json_auto_t *old_deadlines = deadlines;

        deadlines = json_object();
        run_round(service, node_id, (struct round){true, old_deadlines, .deadlines = deadlines});
        if (!json_object_size(deadlines))
            return;
    }
}
