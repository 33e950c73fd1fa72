#include "api/ops/activity.h"

#include <inttypes.h>

#include "api/catalog/nodes.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/views/statistics.h"
#include "api/catalog/volumes.h"
#include "api/ops/fanout.h"

/* What the catalog no longer has is left out. */
static int add_named(struct sql_db *db, json_t *item, const char *id, json_t *items)
{
    struct object_names names;
    int r = statistics_load_names(db, id, &names);

    if (r < 0)
        return ignore_missing(r);
    json_t *members =
        json_pack("{ss ss ss? ss?}", "tenant_id", names.tenant_id, "tenant", names.tenant,
                  "volume_id", text_if_any(names.volume_id), "volume", text_if_any(names.volume));
    return json_object_update_new(item, members) < 0 || json_array_append(items, item) < 0 ? -ENOMEM
                                                                                           : 0;
}

static int name_all(struct sql_db *db, const json_t *unnamed, struct page *page, json_t *items)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(unnamed); i++) {
        json_t *item = json_array_get(unnamed, i);

        TEXT_SET(page->key, json_optional_text(item, "id"));
        r = id_is_valid(page->key, NULL) ? add_named(db, item, page->key, items) : -EPROTO;
    }
    return r;
}

int activity_fetch(struct op *op, const char *tenant_id, const char *node_id, struct page *page,
                   json_t **items)
{
    json_auto_t *reply = NULL;
    char path[sizeof(page->key) + 128];

    snprintf(path, sizeof(path), "/v1/activity?size=%" PRIu64 "&after=%s%s%s", page->size,
             page->key, *tenant_id ? "&tenant=" : "", tenant_id);
    int r = fanout_get(op, node_id, path, &reply);
    if (r < 0 || !reply)
        return r;
    *items = json_array();
    r = catalog_read(op->catalog, name_all(db, json_object_get(reply, "items"), page, *items));
    return r < 0 ? r : json_is_true(json_object_get(reply, "more"));
}

static const char *id_at(const json_t *items, size_t index)
{
    return json_optional_text(json_array_get(items, index), "id");
}

/* Both are in the order of their IDs. */
static int merge_items(json_t *all, const json_t *items)
{
    size_t at = 0;

    for (size_t i = 0; i < json_array_size(items); i++) {
        while (at < json_array_size(all) && strcmp(id_at(all, at), id_at(items, i)) < 0)
            at++;
        if (at < json_array_size(all) && strcmp(id_at(all, at), id_at(items, i)) == 0)
            fanout_add_usage(json_array_get(all, at), json_array_get(items, i));
        else if (json_array_insert(all, at, json_array_get(items, i)) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The page ends at its size, or earlier at the last item of any node that has more. */
int activity_gather(struct op *op, const char *tenant_id, struct page *page, json_t **items)
{
    json_t *all = *items = json_array();
    json_auto_t *nodes = NULL;
    char end[sizeof(page->key)] = "";
    int r = fanout_select(op, tenant_id, &nodes) ?: op_commit(op);

    for_each_id (node_id, nodes) {
        json_auto_t *of_node = NULL;
        struct page next = *page;
        int more = r ?: activity_fetch(op, tenant_id, node_id, &next, &of_node);

        if (more < 0 || merge_items(all, of_node) < 0)
            return MIN(more, 0) ?: -ENOMEM;
        if (more && (!*end || strcmp(next.key, end) < 0))
            TEXT_SET(end, next.key);
        if (json_array_size(all) > page->size &&
            (!*end || strcmp(id_at(all, page->size - 1), end) < 0))
            TEXT_SET(end, id_at(all, page->size - 1));
        for (size_t last = json_array_size(all);
             *end && last-- && strcmp(id_at(all, last), end) > 0;)
            json_array_remove(all, last);
    }
    TEXT_SET(page->key, end);
    return r ?: *end != '\0';
}

/* A tenant that no node knows uses nothing. Any one node is then asked, for a report of zeros. */
static int select_any_node(struct sql_db *db, const char *tenant_id, json_t *nodes)
{
    json_auto_t *reachable = NULL;
    int r = subscriptions_exist(db, tenant_id) ?: nodes_list(db, NODES_REACHABLE, &reachable);

    json_array_append(nodes, json_array_get(reachable, 0));
    return MIN(r, 0);
}

int usage_of_tenant(struct op *op, const char *tenant_id, json_t **usage)
{
    json_auto_t *nodes = NULL;
    char path[64];
    int r = fanout_select(op, tenant_id, &nodes);

    if (r == 0 && !json_array_size(nodes))
        r = select_any_node(op->db, tenant_id, nodes);
    r = r ?: op_commit(op);
    if (r < 0)
        return r;
    snprintf(path, sizeof(path), "/v1/tenants/%s/usage", tenant_id);
    *usage = json_object();
    for_each_id (node_id, nodes) {
        json_auto_t *of_node = NULL;

        fanout_get(op, node_id, path, &of_node);
        fanout_add_usage(*usage, of_node);
    }
    op_clear_problem(op);
    return 0;
}

int usage_of_volume(struct op *op, const char *volume_id, json_t **usage)
{
    struct volume volume;
    char path[64];

    snprintf(path, sizeof(path), "/v1/volumes/%s/usage", volume_id);
    int r = volumes_load_stored(op->db, volume_id, &volume) ?: op_commit(op);
    return r ?: node_call(&op->calls, volume.node_id, "GET", path, NULL, usage);
}
