#include "api/usage.h"

#include <stdio.h>

#include "api/charges.h"
#include "api/reply.h"
#include "quota/limits_json.h"

static int fetch(struct request *request, const char *collection, const char *id, json_t **usage)
{
    char path[64];

    snprintf(path, sizeof(path), "/v1/%s/%s/usage", collection, id);
    return node_call(&request->visit, NULL, "GET", path, NULL, usage);
}

static json_t *render_refusal(json_t *refusal)
{
    json_t *at = json_object_get(refusal, "at");

    if (!at || json_object_set_new(refusal, "at", render_time(json_integer_value(at))) < 0)
        return json_null();
    return json_incref(refusal);
}

/* While the node does not answer, what only it knows is null. */
int usage_get_tenant(struct request *request)
{
    json_auto_t *of_node = NULL;
    struct quota_amounts limits, used;
    int r = charges_load(request, &limits, &used);

    if (r == 0)
        r = request_commit(request);
    if (r < 0)
        return r;
    if (fetch(request, "tenants", request->tenant_id, &of_node) < 0)
        request->http->problem = (struct problem){0};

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
    json_t *usage = NULL;
    int r = request_commit(request);

    if (r == 0)
        r = fetch(request, "volumes", request->volume_id, &usage);
    return r < 0 ? r : http_reply(request->http, 200, usage);
}
