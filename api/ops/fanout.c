#include "api/ops/fanout.h"

#include "api/catalog/nodes.h"
#include "api/catalog/subscriptions.h"

int fanout_select(struct op *op, const char *tenant_id, json_t **nodes)
{
    if (!op->is_cluster)
        return (*nodes = json_pack("[n]")) ? 0 : -ENOMEM;
    return *tenant_id ? subscriptions_list_reachable_nodes(op->db, tenant_id, nodes)
                      : nodes_list(op->db, NODES_REACHABLE, nodes);
}

int fanout_get(struct op *op, const char *node_id, const char *path, json_t **reply)
{
    node_calls_renew(&op->calls);
    int r = node_call(&op->calls, node_id, "GET", path, NULL, reply);
    if (r == 0 || !op->is_cluster)
        return r;
    op_clear_problem(op);
    return 0;
}

static json_int_t time_of(const json_t *refusal)
{
    return json_integer_value(json_object_get(refusal, "at"));
}

/* Waiting times do not add up, so the longest of any node stands for all. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON parser allows
static void merge(json_t *sum, json_t *part, bool are_waits)
{
    const char *key;
    json_t *value;

    json_object_foreach (part, key, value) {
        json_t *known = json_object_get(sum, key);
        bool is_wait =
            are_waits || strcmp(key, "latency_us") == 0 || strcmp(key, "mean_throttled_us") == 0;
        json_int_t a = json_integer_value(known), b = json_integer_value(value);

        if (!known || json_is_null(known) || time_of(value) > time_of(known))
            json_object_set(sum, key, value);
        else if (json_is_integer(known))
            json_integer_set(known, is_wait ? MAX(a, b) : (json_int_t)((uint64_t)a + b));
        else if (json_is_object(known) && !time_of(known))
            merge(known, value, is_wait);
    }
}

void fanout_add_usage(json_t *sum, json_t *usage)
{
    merge(sum, usage, false);
}
