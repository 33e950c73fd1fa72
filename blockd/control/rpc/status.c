#include "blockd/control/rpc/status.h"

#include "blockd/control/protocols.h"
#include "blockd/control/state/change.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/workers.h"
#include "blockd/store/guard/guard.h"
#include "common/index.h"
#include "model/node_protocol.h"

enum {
    UNHEALTHY_VOLUMES_MAX = 10000
};

static const char *health_of(struct pool_slot *slot, struct pool *pool, struct pool_space *space)
{
    if (pool == &slot->placeholder)
        return "missing";
    if (pool->ops->space(pool, space) < 0)
        return "failed";
    return pool_has_stalled(slot) ? "stalled" : "ok";
}

/* A pool whose space cannot be read reports zero bytes. */
static json_t *describe_pool(struct pool_slot *slot)
{
    struct pool *pool = slot->pool;
    struct pool_space space = {0};
    const char *health = health_of(slot, pool, &space);
    NODE_LOCKED(slot->node);

    return json_pack(
        "{ss ss si sI sI sb sb sI ss so* ss? ss? sb si si}", "name", pool->name, "cache",
        cache_name(pool->write_back), "block_bytes", (int)pool->block_bytes, "total_bytes",
        (json_int_t)space.total_bytes, "free_bytes", (json_int_t)space.free_bytes, "full",
        space.total_bytes && space.free_bytes < POOL_FULL_BYTES, "reflinks", pool->has_reflinks,
        "max_volume_bytes", (json_int_t)pool->max_volume_bytes, "health", health, "trouble",
        pool == &slot->placeholder ? json_string(slot->open_error.text) : NULL, "type",
        pool->type->name, "shared_id", *space.shared_id ? space.shared_id : NULL, "shares_thick",
        pool->type->shares_thick, "least_volume_bytes", (int)pool->type->least_volume_bytes,
        "refused_tenants", (int)space_guard_count_refused(slot->guard));
}

/* A pool that is not configured is listed only until its volumes have been given up. */
static bool is_listed(struct pool_slot *slot)
{
    NODE_LOCKED(slot->node);

    return slot->config || pool_holds_volumes_locked(slot->node, slot->name);
}

/* If a volume is added twice, the first health is kept. */
static void add_unhealthy(json_t *unhealthy, const char *id, const char *health)
{
    if (json_object_size(unhealthy) < UNHEALTHY_VOLUMES_MAX && !json_object_get(unhealthy, id))
        json_object_set_new(unhealthy, id, json_string(health));
}

static void add_if_unhealthy(void *object, void *unhealthy)
{
    struct volume *volume = object;
    bool awaits_opening =
        !volume->store && !pool_is_missing(volume->slot) && !volume->slot->has_resumed;

    if (atomic_load(&volume->failed) || volume->is_stalled || awaits_opening)
        add_unhealthy(unhealthy, volume->id, atomic_load(&volume->failed) ? "failed" : "stalled");
}

static void add_if_refused(void *object, void *unhealthy)
{
    struct volume *volume = object;

    if (!volume->thick && space_account_is_refused(volume->account))
        add_unhealthy(unhealthy, volume->id, "pool_full");
}

static int find_unhealthy_volumes(struct node *node, json_t *unhealthy)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row,
                      "SELECT id, 'damaged' FROM volumes WHERE is_damaged"
                      " UNION ALL SELECT id, 'failed' FROM volumes WHERE has_failed");

    while (r >= 0 && (r = sql_next(row)) > 0)
        add_unhealthy(unhealthy, sql_text(row, 0), sql_text(row, 1));
    index_for_each(&node->volumes, add_if_unhealthy, unhealthy);
    index_for_each(&node->volumes, add_if_refused, unhealthy);
    return r;
}

static int add_listeners(struct node *node, json_t *status)
{
    int failed = 0;

    for (size_t i = 0; i < LISTENER_PROTOCOL_COUNT; i++) {
        json_auto_t *addresses = json_array();
        failed |= listener_protocols[i]->describe(node, addresses);
        failed |= json_object_set(status, listener_protocols[i]->status_field, addresses);
    }
    return failed;
}

int rpc_get_node(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    struct node_history history;
    json_auto_t *pools = json_array(), *unhealthy = json_object();
    int failed = 0, r = change_read_history(node, &history);

    if (r == 0)
        r = find_unhealthy_volumes(node, unhealthy);
    if (r < 0)
        return r;
    for (size_t i = 0; i < node->pool_count; i++)
        failed |= is_listed(&node->pools[i]) &&
                  json_array_append_new(pools, describe_pool(&node->pools[i]));
    json_auto_t *status =
        json_pack("{ss ss si si ss ss? sI sI sb sb sO sO}", "id", node->id, "pin", node->pin,
                  "oldest_protocol", NODE_PROTOCOL_OLDEST, "protocol", NODE_PROTOCOL_NEWEST,
                  "version", BERTH_VERSION, "epoch", *history.epoch ? history.epoch : NULL,
                  "restores", (json_int_t)history.restores, "generation",
                  (json_int_t)history.generation, "restored", history.restored, "database_full",
                  node_database_is_full(node), "pools", pools, "ailing_volumes", unhealthy);
    if (failed || !status || add_listeners(node, status) ||
        json_object_set_new(status, "workers", workers_describe(node)))
        return -ENOMEM;
    return http_reply(exchange, 200, json_incref(status));
}
