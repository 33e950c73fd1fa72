#include "api/ops/workers.h"

static json_t *copy_worker(json_t *reported, size_t index)
{
    json_int_t load, busy_us, sessions;
    const char *cpus;

    if (json_unpack(reported, "{sI sI sI ss}", "load_percent", &load, "busy_us", &busy_us,
                    "sessions", &sessions, "cpus", &cpus) < 0 ||
        cpus[strspn(cpus, "0123456789,-")])
        return NULL;
    return json_pack("{sI sI sI sI ss}", "index", (json_int_t)index, "load_percent", load,
                     "busy_us", busy_us, "sessions", sessions, "cpus", cpus);
}

int workers_fetch(struct op *op, const char *node_id, json_t **workers)
{
    json_auto_t *fetched = NULL, *copies = json_array();
    json_t *reported;
    size_t index;

    node_calls_renew(&op->calls);
    /* Reaching a single server's node has fetched its status already. */
    int r = op->is_cluster ? node_call(&op->calls, node_id, "GET", "/v1/node", NULL, &fetched)
                           : node_reach(&op->calls, node_id);
    if (r < 0)
        return r;
    json_array_foreach (json_object_get(fetched ?: op->calls.status.report, "workers"), index,
                        reported) {
        if (json_array_append_new(copies, copy_worker(reported, index)) < 0)
            return node_fail(&op->calls);
    }
    *workers = json_incref(copies);
    return 0;
}
