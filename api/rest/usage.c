/* What tenants and volumes use now, and have used over time. */
#include "api/catalog/metering.h"
#include "api/catalog/tenants.h"
#include "api/http/reply.h"
#include "api/ops/activity.h"
#include "api/ops/metering.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"
#include "quota/limits_json.h"

static json_t *render_refusal(json_t *refusal)
{
    json_t *at = json_object_get(refusal, "at");

    if (!at || json_object_set_new(refusal, "at", time_to_json(json_integer_value(at))) < 0)
        return json_null();
    return json_incref(refusal);
}

/* While no node answers, what only the nodes know is null. */
int get_tenant_usage(struct request *request)
{
    struct op *op = &request->op;
    json_auto_t *of_nodes = NULL;
    struct tenant tenant;
    int r = tenants_load(op->db, op->subject.tenant_id, &tenant)
                ?: usage_of_tenant(op, tenant.id, &of_nodes);

    if (r != 0)
        return r;
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        tenant.used.of[key] = QUOTA_UNLIMITED;
    json_auto_t *usage = quota_to_json(&tenant.used, 0);
    json_t *rest =
        json_pack("{sO? so sO?}", "granted", json_object_get(of_nodes, "granted"), "last_refusal",
                  render_refusal(json_object_get(of_nodes, "last_refusal")), "io",
                  json_object_get(of_nodes, "io"));
    json_object_update_existing(usage, json_object_get(of_nodes, "used"));
    if (json_object_update_new(usage, rest) < 0)
        return -ENOMEM;
    return http_reply(request->http, 200, json_incref(usage));
}

int get_volume_usage(struct request *request)
{
    json_t *usage = NULL;

    return usage_of_volume(&request->op, request->op.subject.volume_id, &usage)
               ?: http_reply(request->http, 200, usage);
}

int list_activity(struct request *request)
{
    static const char *const unshown[] = {"id", "used", "granted", "last_refusal", "latencies"};
    json_auto_t *items = NULL;
    struct page page;
    int r = page_read(request, &page);

    if (r == 0 && *page.key && !id_is_valid(page.key, NULL))
        return refuse(&request->op, "invalid_page_token",
                      "The parameter 'page_token' is from another list.");
    r = r ?: activity_gather(&request->op, request->op.subject.tenant_id, &page, &items);
    for (size_t i = 0; i < json_array_size(items); i++) {
        for (size_t field = 0; field < ARRAY_COUNT(unshown); field++)
            json_object_del(json_array_get(items, i), unshown[field]);
    }
    return r < 0 ? r : reply_items(request, items, r ? page.key : NULL);
}

int get_metering(struct request *request)
{
    struct op *op = &request->op;
    const char *id = op->subject.tenant_id;
    json_auto_t *ids = json_pack("[s]", id);
    struct metering metering;
    int r = metering_refresh(op, id, ids) ?: metering_load(op->db, id, &metering);

    return r ?: reply_record(request, 200, &metering_type, SHOWN, &metering);
}

/* The page is read twice: first for its tenants, and then with their fresh counts. */
int list_metering(struct request *request)
{
    json_auto_t *ids = json_array();
    int r = reply_page(request, &metering_list, NULL);
    const json_t *item;
    size_t index;

    json_array_foreach (reply_page_items(request), index, item)
        json_array_append(ids, json_object_get(item, "tenant_id"));
    r = r ?: metering_refresh(&request->op, "", ids);
    return r ?: reply_page(request, &metering_list, NULL);
}
