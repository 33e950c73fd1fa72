#include "api/ops/fanout.h"

#include <errno.h>
#include <string.h>

int fanout_select(struct request *request, json_t **nodes)
{
    if (!request->is_cluster)
        return (*nodes = json_pack("[n]")) ? 0 : -ENOMEM;
    return catalog_get_ids(request->db, nodes,
                           *request->tenant_id
                               ? "SELECT id FROM holders JOIN nodes ON id = node_id WHERE "
                                 "object_id = $1 AND reachable ORDER BY id"
                               : "SELECT id FROM nodes WHERE reachable ORDER BY id",
                           SQL_TEXT(request->tenant_id));
}

int fanout_get(struct request *request, const char *node_id, const char *path, json_t **reply)
{
    node_visit_renew(&request->visit);
    int r = node_call(&request->visit, node_id, "GET", path, NULL, reply);
    if (r == 0 || !request->is_cluster)
        return r;
    request->http->problem = (struct problem){0};
    return 0;
}

static json_int_t time_of(const json_t *refusal)
{
    return json_integer_value(json_object_get(refusal, "at"));
}

/* Waits do not add up, so the worst node's stand for all. */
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
