#include "blockd/control/rpc/inventory.h"

#include <string.h>

#include "blockd/control/rpc/errors.h"
#include "blockd/control/rpc/status.h"
#include "blockd/control/volumes/records.h"
#include "blockd/store/measure.h"

enum {
    OBJECTS_PER_PAGE = 500,
    RUNNING_CHANGES_TIMEOUT_MS = 20000,
};

/* After this, only a catalog that has adopted this node's state can change it. Changes that are
 * already running are waited for. */
static int begin_epoch(struct http_exchange *exchange, const char *epoch, uint64_t restores)
{
    const struct timespec deadline = timespec_from_ms(monotonic_ms() + RUNNING_CHANGES_TIMEOUT_MS);
    struct node *node = exchange->context;
    NODE_LOCKED(node);
    int r = sql_run(node->db,
                    "UPDATE node SET epoch = $1, restores = $2, restored = 0"
                    " WHERE coalesce(epoch, $1) = $1 AND restores < $2",
                    SQL_TEXT(epoch), SQL_INT(restores));

    if (r == 0 && !sql_changes(node->db))
        return http_fail(exchange, 409, "busy", "Another catalog has taken this node.");
    while (r == 0 && !list_is_empty(&node->object_locks)) {
        if (pthread_cond_clockwait(&node->object_unlocked, &node->lock, CLOCK_MONOTONIC, &deadline))
            return http_fail(exchange, 503, "busy", "An earlier change is still running.");
    }
    return r;
}

/* Commits the recorded rollbacks in a pool, and aborts all other copies. If a pool is skipped
 * because it does not answer, each rollback is committed before its volume's next use. */
static int end_copies(struct node *node, struct pool *pool)
{
    int r = volumes_commit_copies(node, pool->name);

    if (r == 0)
        pool->ops->abort_copies(pool, NULL);
    return r;
}

int rpc_post_restore(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    struct json_fields fields;
    const char *epoch = NULL;
    uint64_t restores = 0;
    int r = http_fields(exchange, &fields);

    if (r < 0)
        return r;
    json_field_id(&fields, "epoch", JSON_REQUIRED, "epo", &epoch);
    json_field_count(&fields, "restores", JSON_REQUIRED, 1, INT64_MAX, &restores);
    r = http_fields_finish(exchange, &fields);
    if (r == 0)
        r = begin_epoch(exchange, epoch, restores);
    for (size_t i = 0; r == 0 && i < node->pool_count; i++)
        r = pool_answers(&node->pools[i]) ? end_copies(node, node->pools[i].pool) : 0;
    return r < 0 ? rpc_report_failure(exchange, r) : rpc_get_node(exchange);
}

int rpc_get_objects(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    json_auto_t *items = json_array();
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row,
                      "SELECT id, generation, message FROM changes WHERE id > $1 AND NOT deleted"
                      " ORDER BY id LIMIT $2",
                      SQL_TEXT(http_query(exchange, "after") ?: ""), SQL_INT(OBJECTS_PER_PAGE));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        if (json_array_append_new(items,
                                  json_pack("{ss sI ss}", "id", sql_text(row, 0), "generation",
                                            sql_int(row, 1), "message", sql_text(row, 2))) < 0)
            r = -ENOMEM;
    }
    return r < 0 ? r : http_reply(exchange, 200, json_pack("{sO}", "items", items));
}

static json_t *describe_entry(const struct pool_entry *entry)
{
    return json_pack("{ss so sb sb}", "id", entry->id, "size_bytes",
                     entry->has_data ? json_integer(entry->size_bytes) : json_null(),
                     "has_unpublished", entry->has_uncommitted_copy, "damaged", entry->is_damaged);
}

int rpc_get_files(struct http_exchange *exchange)
{
    struct pool *pool = pools_find(exchange->context, exchange->parameters[0]);
    struct pool_entry entries[POOL_LIST_PAGE];
    json_auto_t *items = json_array();

    if (!pool)
        return http_fail(exchange, 404, "not_found", "This node has no such pool.");
    int count = pool->ops->list(pool, http_query(exchange, "after") ?: "", entries, POOL_LIST_PAGE);
    if (count < 0)
        return rpc_report_failure(exchange, count);
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i].id, MEASURE_VOLUME_ID) != 0 &&
            json_array_append_new(items, describe_entry(&entries[i])) < 0)
            return -ENOMEM;
    }
    return http_reply(exchange, 200, json_pack("{sO}", "items", items));
}
