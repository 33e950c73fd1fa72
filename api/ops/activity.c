#include "api/ops/activity.h"

#include "api/ops/fanout.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* What the catalog no longer has is left out. */
static int add_named(struct sql_db *db, json_t *item, const char *id, json_t *items)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT id, name, NULL, NULL FROM tenants WHERE id = $1"
                    " UNION ALL SELECT t.id, t.name, v.id, v.name"
                    " FROM volumes v JOIN tenants t ON t.id = v.tenant_id WHERE v.id = $1",
                    SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    json_t *names =
        json_pack("{ss ss ss? ss?}", "tenant_id", sql_text(row, 0), "tenant", sql_text(row, 1),
                  "volume_id", sql_optional_text(row, 2), "volume", sql_optional_text(row, 3));
    return json_object_update_new(item, names) < 0 || json_array_append(items, item) < 0 ? -ENOMEM
                                                                                         : 0;
}

static int name_all(struct sql_db *db, const json_t *unnamed, struct page *page, json_t *items)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(unnamed); i++) {
        json_t *item = json_array_get(unnamed, i);
        snprintf(page->key, PAGE_KEY_SIZE, "%s", json_optional_text(item, "id") ?: "");
        r = id_is_valid(page->key, NULL) ? add_named(db, item, page->key, items) : -EPROTO;
    }
    return r;
}

int activity_fetch(struct request *request, const char *node_id, struct page *page, json_t **items)
{
    json_auto_t *reply = NULL;
    char path[PAGE_KEY_SIZE + 128];

    snprintf(path, sizeof(path), "/v1/activity?size=%" PRIu64 "&after=%s%s%s", page->size,
             page->key, *request->tenant_id ? "&tenant=" : "", request->tenant_id);
    int r = fanout_get(request, node_id, path, &reply);
    if (r < 0 || !reply)
        return r;
    *items = json_array();
    r = catalog_transact(request->catalog, name_all(request->catalog->db,
                                                    json_object_get(reply, "items"), page, *items));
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

/* The page ends where the first node's does that has more. Returns 1 if there is such an end. */
static int gather(struct request *request, const json_t *nodes, struct page *page, json_t *all)
{
    char end[PAGE_KEY_SIZE] = "";

    for_each_id (node_id, nodes) {
        json_auto_t *items = NULL;
        struct page of_node = *page;
        int more = activity_fetch(request, node_id, &of_node, &items);

        if (more < 0 || merge_items(all, items) < 0)
            return MIN(more, 0) ?: -ENOMEM;
        if (more && (!*end || strcmp(of_node.key, end) < 0))
            memcpy(end, of_node.key, sizeof(end));
        if (json_array_size(all) > page->size &&
            (!*end || strcmp(id_at(all, page->size - 1), end) < 0))
            snprintf(end, sizeof(end), "%s", id_at(all, page->size - 1));
        for (size_t last = json_array_size(all);
             *end && last-- && strcmp(id_at(all, last), end) > 0;)
            json_array_remove(all, last);
    }
    memcpy(page->key, end, sizeof(end));
    return *end != '\0';
}

int activity_list(struct request *request)
{
    static const char *const unshown[] = {"id", "used", "granted", "last_refusal", "latencies"};
    json_auto_t *items = json_array(), *nodes = NULL;
    struct page page;
    int r = page_read(request, &page);

    if (r == 0 && *page.key && !id_is_valid(page.key, NULL))
        return refuse(request, 400, "invalid_page_token",
                      "The parameter 'page_token' is from another list.");
    r = r ?: fanout_select(request, &nodes) ?: request_commit(request);
    r = r ?: gather(request, nodes, &page, items);
    for (size_t i = 0; i < json_array_size(items); i++) {
        for (size_t field = 0; field < ARRAY_COUNT(unshown); field++)
            json_object_del(json_array_get(items, i), unshown[field]);
    }
    return r < 0 ? r : reply_items(request, items, r ? page.key : NULL);
}
