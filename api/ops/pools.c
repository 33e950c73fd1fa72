#include "api/ops/pools.h"

#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/pool_settings.h"
#include "api/catalog/pools.h"
#include "api/catalog/volumes.h"
#include "api/core/loss.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"

enum {
    ABANDONING_SINCE_PROTOCOL = 2
};

/* A pool has no settings until the operator first changes it. */
static int load_or_add_settings(struct sql_db *db, const struct node_pool *pool,
                                struct pool_settings *settings)
{
    int r = pool_settings_find(db, pool->node_id, pool->name, settings);

    if (r != -ENOENT)
        return r;
    *settings = (struct pool_settings){.capacity = "{}"};
    kind_new_id(KIND_POOL_SETTINGS, settings->id);
    TEXT_SET(settings->node_id, pool->node_id);
    TEXT_SET(settings->name, pool->name);
    return pool_settings_insert(db, settings);
}

int pool_change(struct op *op, const struct node_pool *pool, const struct qos_capacity *capacity,
                uint64_t overcommit_percent)
{
    struct pool_settings old;
    int r = op_require_node(op, pool->node_id) ?: load_or_add_settings(op->db, pool, &old);

    if (r != 0)
        return r;
    struct pool_settings new = old;
    new.overcommit_percent = overcommit_percent;
    r = qos_format(new.capacity, qos_capacity_to_json(capacity));
    r = r ?: pool_settings_update(op->db, &old, &new) ?: admission_check_users(op, NULL);
    return r ?: outbox_add(op->db, pool->node_id, old.id) ?: settings_commit_and_push(op, old.id);
}

int pool_measure(struct op *op, const struct node_pool *pool, bool force, json_t **capacity)
{
    json_auto_t *empty = json_object();
    char path[NODE_TEXT_SIZE + 32];
    int r = force ? 0 : attachments_exist_in_pool(op->db, pool->node_id, pool->name);

    if (r > 0)
        return refuse(op, "in_use",
                      "The pool has attached volumes, which a measurement would slow and which "
                      "would lower its result. Set 'force' to measure anyway.");
    snprintf(path, sizeof(path), "/v1/pools/%s/measurement", pool->name);
    r = r ?: op_commit(op);
    return r ?: node_call(&op->calls, pool->node_id, "POST", path, empty, capacity);
}

static int check_may_give_up(struct op *op, const struct node_pool *pool, bool force,
                             const struct pool_losses *losses)
{
    struct storage_node node;
    int r = nodes_load(op->db, pool->node_id, &node);

    if (r == 0 && pool_is_down(pool) && node.protocol < ABANDONING_SINCE_PROTOCOL)
        return refuse(op, "not_supported",
                      "The pool's node runs a Berth that cannot give up a pool. Upgrade it first.");
    if (r < 0 || (!losses->volumes && !losses->snapshots))
        return r;
    if (!pool_is_down(pool))
        return refuse(op, "in_use",
                      "The pool '%s' is neither missing nor failed. Move or delete what it holds.",
                      pool->name);
    r = pools_is_served(op->db, pool->shared_id);
    if (r > 0)
        return refuse(op, "in_use",
                      "Another node reaches this pool in Ceph, so its data is not lost. Drain "
                      "this node instead.");
    if (r == 0 && !force)
        return refuse(op, "in_use",
                      "The pool '%s' has %" PRIu64 " volumes and %" PRIu64 " snapshots. To give "
                      "them up for lost, repeat with 'force'.",
                      pool->name, losses->volumes, losses->snapshots);
    return r;
}

/* The order travels in the pool's settings, and so is repeated until the node has confirmed it. */
static int give_up(struct op *op, const struct node_pool *pool)
{
    struct pool_settings old;
    int r = load_or_add_settings(op->db, pool, &old);

    if (r < 0)
        return r;
    struct pool_settings new = old;
    new.is_abandoning = true;
    r = pool_settings_update(op->db, &old, &new) ?: outbox_add(op->db, pool->node_id, old.id);
    r = r ?: loss_declare(op->db, pool->node_id, pool->name);
    return r ?: settings_commit_and_push(op, old.id);
}

int pool_give_up(struct op *op, const char *node_id, const char *name, bool force,
                 struct pool_losses *losses)
{
    struct pool_settings settings;
    struct node_pool pool;
    int r = pools_load(op->db, node_id, name, &pool);

    /* A pool that the node is not configured with leaves its list when it is given up. A repeat has
     * to succeed all the same. */
    if (r == -ENOENT)
        return refuse_if_missing(op, pool_settings_find(op->db, node_id, name, &settings), "pool",
                                 name);
    r = r ?: op_require_node(op, node_id);
    r = r ?: volumes_count_in_pool(op->db, node_id, name, &losses->volumes, &losses->snapshots);
    r = r ?: check_may_give_up(op, &pool, force, losses);
    return r != 0 || !pool_is_down(&pool) ? r : give_up(op, &pool);
}
