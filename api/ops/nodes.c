#include "api/ops/nodes.h"

#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/moves.h"
#include "api/catalog/nodes.h"
#include "api/catalog/pools.h"
#include "api/catalog/reservations.h"
#include "api/catalog/shares.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volume_health.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/loss.h"
#include "api/ops/metering.h"

static int find_only_node(struct op *op, char id[ID_SIZE])
{
    json_auto_t *ids = NULL;
    int r = nodes_list(op->db, NODES_NOT_RETIRED, &ids);

    if (r == 0 && json_array_size(ids) != 1)
        return refuse(op, "invalid_request",
                      "The parameter 'node' has to say which node is meant.");
    text_set(id, ID_SIZE, json_string_value(json_array_get(ids, 0)));
    return r;
}

int node_find(struct op *op, const char *name, char id[ID_SIZE])
{
    if (!name && op->is_cluster)
        return find_only_node(op, id);
    int r = name ? 0 : op_require_node(op, NULL);
    name = name ?: op->calls.status.id;
    return r ?: refuse_if_missing(op, nodes_find(op->db, name, id), "node", name);
}

int node_require_free_name(struct op *op, const struct storage_node *node)
{
    char named[ID_SIZE];
    int r = nodes_find(op->db, node->name, named);

    if (r < 0 || text_equals(named, node->id))
        return ignore_missing(r);
    return refuse(op, "name_taken", "Another node has the name '%s'.", node->name);
}

/* The catalog may be behind a node that will never be adopted. The node's attachments may have
 * ended, so they are ended. Its deleted volumes may have been restored, so they are kept. */
static int give_up_adoption(struct sql_db *db, const struct storage_node *node)
{
    struct storage_node adopted = *node;
    json_auto_t *attachments = NULL;

    adopted.unadopted = false;
    int r = nodes_update(db, node, &adopted) ?: volumes_cancel_purges(db, node->id);
    r = r ?: attachments_list_on_node(db, node->id, &attachments);
    return r ?: ids_apply(db, attachments, lifecycle_delete);
}

int node_change(struct op *op, const struct storage_node *old, const struct storage_node *new,
                bool restarts_drain)
{
    if (old->state == NODE_RETIRED)
        return refuse(op, "node_retired", "The node has been retired.");
    int r = node_require_free_name(op, new) ?: nodes_update(op->db, old, new);
    r = r ?: pools_follow_zone(op->db, old->id);
    if (r < 0 || !restarts_drain)
        return r;
    r = volumes_forget_failed_moves(op->db, old->id);
    return r < 0 || !old->unadopted || !*old->address || node_answers(old)
               ? r
               : give_up_adoption(op->db, new);
}

/* If a single server's node is silent, it may just be stopped. So it can be retired only once
 * another node answers in its place. */
static int require_replaced(struct op *op, const char *id)
{
    int r = op_require_node(op, NULL);

    if (r == 0 && text_equals(id, op->calls.status.id))
        return refuse(op, "in_use",
                      "This is the server's only node. It can be retired once another has taken "
                      "its place, or has joined it.");
    return r;
}

static int load_retirable(struct op *op, const char *id, bool force, struct storage_node *node)
{
    uint64_t held, shared;
    int r = (op->is_cluster ? 0 : require_replaced(op, id)) ?: nodes_load(op->db, id, node);

    r = r ?: volumes_count_on_node(op->db, id, &held, &shared);
    if (r != 0)
        return r;
    if (held && node_answers(node))
        return refuse(op, "in_use",
                      "The node answers, and has %" PRIu64 " volumes or snapshots. Drain it first.",
                      held);
    if (shared)
        return refuse(op, "in_use",
                      "%" PRIu64 " of the node's volumes or snapshots are in Ceph, and wait for "
                      "another node with that pool.",
                      shared);
    if (held && !force)
        return refuse(op, "in_use",
                      "The node has %" PRIu64 " volumes or snapshots. To give them up for lost, "
                      "repeat with 'force'.",
                      held);
    r = node->reachable ? outbox_has_removals(op->db, id) ?: moves_involve(op->db, id) : 0;
    if (r > 0)
        return refuse(op, "operation_in_progress",
                      "The node is busy with a move, or is removing what has moved. Repeat the "
                      "request later.");
    return r;
}

/* Its volumes stay, as lost, until their tenants delete them. */
static int retire(struct sql_db *db, const struct storage_node *old)
{
    struct storage_node new = *old;
    const char *id = old->id;

    new.state = NODE_RETIRED;
    new.reachable = new.unadopted = new.is_database_full = false;
    TEXT_SET(new.name, NULL);
    TEXT_SET(new.out_of_service_reason, NULL);
    int r = loss_declare(db, id, NULL) ?: tenants_unbalance_on_node(db, id);
    r = r ?: nodes_update(db, old, &new) ?: pools_remove_others(db, id, NULL);
    r = r ?: reservations_forget_node(db, id) ?: volume_health_forget_node(db, id);
    return r ?: subscriptions_forget_node(db, id) ?: shares_forget_node(db, id);
}

int node_retire(struct op *op, const char *id, bool force)
{
    struct storage_node node = {0};
    int r = load_retirable(op, id, force, &node);

    /* What it has counted for billing is saved while it still answers. */
    if (r == 0 && node.reachable) {
        r = op_end(op, 0) ?: metering_collect_all(&op->calls, id);
        r = r ?: op_begin(op) ?: load_retirable(op, id, force, &node);
    }
    return r ?: retire(op->db, &node);
}
