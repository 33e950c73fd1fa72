#include "api/nodes/reports.h"

#include "api/catalog/header.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/pools.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volume_health.h"

/* Returns 1 if the node has come or gone, after which its tenants' shares are divided again. */
static int store_node(struct sql_db *db, const struct storage_node *old,
                      const struct storage_node *new)
{
    bool has_same_reason = text_equals(old->out_of_service_reason, new->out_of_service_reason);
    int r = nodes_update(db, old, new);

    if (r < 0 || (has_same_reason && old->reachable == new->reachable))
        return r;
    return tenants_unbalance_on_node(db, new->id) ?: 1;
}

int report_record_silence(struct sql_db *db, const char *node_id)
{
    struct storage_node old;
    int r = nodes_load(db, node_id, &old);

    if (r < 0)
        return r;
    struct storage_node new = old;
    new.reachable = false;
    TEXT_SET(new.out_of_service_reason, NULL);
    return store_node(db, &old, &new);
}

static struct storage_node with_status(struct storage_node node, const struct node_status *status,
                                       const char *out_of_service_reason)
{
    TEXT_SET(node.version, status->version);
    TEXT_SET(node.out_of_service_reason, out_of_service_reason);
    node.protocol = status->protocol;
    node.reachable = !out_of_service_reason;
    if (!*node.pin)
        TEXT_SET(node.pin, status->pin);
    if (!status->protocol)
        return node;
    node.is_database_full = status->is_database_full;
    for (size_t i = 0; i < LISTENER_KIND_COUNT; i++)
        TEXT_SET(node.listeners[i], status->listeners[i]);
    return node;
}

static int load_or_add(struct sql_db *db, const char *id, struct storage_node *node)
{
    struct catalog_header header = {0};
    int r = nodes_load(db, id, node);

    if (r != -ENOENT)
        return r;
    r = header_load(db, &header);
    *node = node_new(id);
    node->unadopted = header.is_outdated;
    return r ?: nodes_insert(db, node);
}

static int record_pools(struct sql_db *db, const struct node_status *status)
{
    json_auto_t *names = json_array();
    int r = 0;

    for (size_t i = 0; r == 0 && i < status->pool_count; i++) {
        if (json_array_append_new(names, json_string(status->pools[i].name)) < 0)
            return -ENOMEM;
        r = pools_record(db, &status->pools[i]);
    }
    return r ?: pools_remove_others(db, status->id, names);
}

int report_record(struct sql_db *db, const struct node_status *status,
                  const char *out_of_service_reason)
{
    struct storage_node old;
    int r = load_or_add(db, status->id, &old);

    if (r < 0)
        return r;
    const struct storage_node new = with_status(old, status, out_of_service_reason);
    r = store_node(db, &old, &new);
    if (r < 0 || !status->protocol)
        return MIN(r, 0);
    return record_pools(db, status)
               ?: volume_health_record(db, status->id, status->unhealthy_volumes);
}

/* For a single server's old node, which had no volumes and has been replaced. Its changes would
 * stay unconfirmed for ever. */
static int forget_replaced(struct sql_db *db, const char *node_id)
{
    return subscriptions_forget_node(db, node_id) ?: outbox_withdraw_all(db, node_id);
}

int report_record_local(struct sql_db *db, const struct node_status *status)
{
    json_auto_t *replaced = NULL;
    int r = nodes_mark_replaced(db, status->id ?: "");

    if (r < 0 || !status->id)
        return r;
    r = nodes_list_replaced(db, status->id, &replaced) ?: ids_apply(db, replaced, forget_replaced);
    return r ?: report_record(db, status, NULL);
}

static bool has_pool_alike(const struct node_status *status, const struct node_pool *known)
{
    for (const struct node_pool *pool = status->pools; pool < status->pools + status->pool_count;
         pool++) {
        if (text_equals(pool->name, known->name))
            return text_equals(pool->health, known->health) && pool->is_full == known->is_full &&
                   pool->refused_tenants == known->refused_tenants;
    }
    return false;
}

static int pools_are_recorded(struct sql_db *db, const struct node_status *status)
{
    AUTO(records_done) struct records pools = {0};
    struct node_pool pool;
    size_t count = 0;
    int r = pools_select(db, status->id, &pools);

    for (; r >= 0 && (r = records_next(&pools, &pool)) > 0; count++) {
        if (!has_pool_alike(status, &pool))
            return 0;
    }
    return r ?: count == status->pool_count;
}

int report_health_is_recorded(struct sql_db *db, const struct node_status *status)
{
    struct storage_node old;
    int r = status->id ? nodes_load(db, status->id, &old) : nodes_exist(db, NODES_REACHABLE);

    if (r < 0 || !status->id)
        return r < 0 ? ignore_missing(r) : !r;
    const struct storage_node new = with_status(old, status, NULL);
    if (record_find_difference(&node_type, SHOWN, SHOWN, &old, &new))
        return 0;
    r = pools_are_recorded(db, status);
    return r <= 0 ? r : volume_health_is_recorded(db, status->id, status->unhealthy_volumes);
}
