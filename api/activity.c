#include "api/activity.h"

#include <inttypes.h>
#include <stdio.h>

/* What the catalog no longer has is left out. */
static int add_named(sqlite3 *db, json_t *item, const char *id, json_t *items)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT id, name, NULL, NULL FROM tenants WHERE id = $1"
                    " UNION ALL SELECT t.id, t.name, v.id, v.name"
                    " FROM volumes v JOIN tenants t ON t.id = v.tenant_id WHERE v.id = $1",
                    SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    json_t *names =
        json_pack("{ss ss ss? ss?}", "tenant_id", sql_text(row, 0), "tenant", sql_text(row, 1),
                  "volume_id", optional_text(row, 2), "volume", optional_text(row, 3));
    return json_object_update_new(item, names) < 0 || json_array_append(items, item) < 0 ? -ENOMEM
                                                                                         : 0;
}

static int name_all(sqlite3 *db, const json_t *unnamed, struct page *page, json_t *items)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(unnamed); i++) {
        json_t *item = json_array_get(unnamed, i);
        snprintf(page->key, PAGE_KEY_SIZE, "%s",
                 json_string_value(json_object_get(item, "id")) ?: "");
        r = id_is_valid(page->key, NULL) ? add_named(db, item, page->key, items) : -EPROTO;
    }
    return r;
}

int activity_fetch(struct request *request, struct page *page, json_t **items)
{
    json_auto_t *reply = NULL;
    char path[PAGE_KEY_SIZE + 128];

    snprintf(path, sizeof(path), "/v1/activity?size=%" PRIu64 "&after=%s%s%s", page->size,
             page->key, *request->tenant_id ? "&tenant=" : "", request->tenant_id);
    int r = node_call(&request->visit, NULL, "GET", path, NULL, &reply);
    if (r < 0)
        return r;
    *items = json_array();
    r = catalog_transact(request->catalog, name_all(request->catalog->db,
                                                    json_object_get(reply, "items"), page, *items));
    return r < 0 ? r : json_is_true(json_object_get(reply, "more"));
}

int activity_list(struct request *request)
{
    static const char *const unshown[] = {"id", "used", "granted", "last_refusal", "latencies"};
    json_auto_t *items = NULL;
    struct page page;
    int r = page_read(request, &page);

    if (r == 0 && *page.key && !id_is_valid(page.key, NULL))
        return refuse(request, 400, "invalid_page_token",
                      "The parameter 'page_token' is from another list.");
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = activity_fetch(request, &page, &items);
    for (size_t i = 0; i < json_array_size(items); i++) {
        for (size_t field = 0; field < ARRAY_COUNT(unshown); field++)
            json_object_del(json_array_get(items, i), unshown[field]);
    }
    return r < 0 ? r : reply_items(request, items, r ? page.key : NULL);
}
