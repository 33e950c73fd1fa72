#include "api/rest/usage.h"

#include <stdio.h>

#include "api/core/space_accounting.h"
#include "api/http/reply.h"
#include "api/ops/fanout.h"
#include "quota/limits_json.h"

static json_t *render_refusal(json_t *refusal)
{
    json_t *at = json_object_get(refusal, "at");

    if (!at || json_object_set_new(refusal, "at", render_time(json_integer_value(at))) < 0)
        return json_null();
    return json_incref(refusal);
}

static void ask_nodes(struct request *request, const json_t *nodes, json_t *sum)
{
    char path[64];

    snprintf(path, sizeof(path), "/v1/tenants/%s/usage", request->tenant_id);
    for_each_id (node_id, nodes) {
        json_auto_t *usage = NULL;

        fanout_get(request, node_id, path, &usage);
        fanout_add_usage(sum, usage);
    }
    request->http->problem = (struct problem){0};
}

/* While no node answers, what only they know is null. */
int usage_get_tenant(struct request *request)
{
    json_auto_t *of_node = json_object(), *nodes = NULL;
    struct quota_amounts limits, used;
    int r = charges_load(request, &limits, &used) ?: fanout_select(request, &nodes);

    /* Any node says that a tenant without volumes uses nothing. */
    if (r == 0 && !json_array_size(nodes)) {
        json_decref(nodes);
        r = catalog_get_ids(request->db, &nodes,
                            "SELECT id FROM nodes WHERE reachable AND NOT EXISTS"
                            " (SELECT 1 FROM holders WHERE object_id = $1) LIMIT 1",
                            SQL_TEXT(request->tenant_id));
    }
    r = r ?: request_commit(request);
    if (r < 0)
        return r;
    ask_nodes(request, nodes, of_node);
    json_auto_t *usage = quota_to_json(&used, 0);
    json_t *rest =
        json_pack("{sO? so sO?}", "granted", json_object_get(of_node, "granted"), "last_refusal",
                  render_refusal(json_object_get(of_node, "last_refusal")), "io",
                  json_object_get(of_node, "io"));
    json_object_update_existing(usage, json_object_get(of_node, "used"));
    if (json_object_update_new(usage, rest) < 0)
        return -ENOMEM;
    return http_reply(request->http, 200, json_incref(usage));
}

int usage_get_volume(struct request *request)
{
    char node_id[ID_SIZE], path[64];
    json_t *usage = NULL;

    snprintf(path, sizeof(path), "/v1/volumes/%s/usage", request->volume_id);
    int r = catalog_get_id(request->db, node_id, "SELECT node_id FROM volumes WHERE id = $1",
                           SQL_TEXT(request->volume_id));
    r = r ?: request_commit(request);
    r = r ?: node_call(&request->visit, node_id, "GET", path, NULL, &usage);
    return r ?: http_reply(request->http, 200, usage);
}
