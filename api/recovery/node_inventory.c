#include "api/recovery/node_inventory.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"

typedef int item_storer(struct sql_db *db, const char *pool, const char *id, json_t *item);

int inventory_ask(struct request *request, const char *node_id, const char *method,
                  const char *path, const json_t *body, json_t **reply)
{
    node_visit_renew(&request->visit);
    return node_call(&request->visit, node_id, method, path, body, reply);
}

int inventory_require_whole(struct request *request)
{
    return catalog_has_role(request->catalog, CATALOG_MAINTAINER) ? 0 : -ENOLINK;
}

int inventory_forget(struct sql_db *db)
{
    static const char *const steps[] = {"DELETE FROM node_objects", "DELETE FROM node_files", NULL};

    return sql_run_each(db, steps);
}

static int store_object(struct sql_db *db, UNUSED const char *pool, const char *id, json_t *item)
{
    const char *message;
    json_int_t generation;

    if (json_unpack(item, "{sI ss}", "generation", &generation, "message", &message) < 0)
        return -EPROTO;
    json_auto_t *fields = json_loads(message, 0, NULL);
    const json_t *about = json_object_get(fields, "about");
    return sql_run(db,
                   "INSERT INTO node_objects (id, kind, generation, message, scope, name)"
                   " VALUES ($1, substr($1, 1, 3), $2, $3, coalesce($4, ''), $5)",
                   SQL_TEXT(id), SQL_INT(generation), SQL_ANY(message),
                   SQL_TEXT(json_optional_text(about, "tenant_id")),
                   SQL_TEXT(json_optional_text(about, "name")));
}

static int store_file(struct sql_db *db, const char *pool, const char *id, json_t *item)
{
    const json_t *size;
    int has_unpublished;

    if (json_unpack(item, "{so sb}", "size_bytes", &size, "has_unpublished", &has_unpublished) < 0)
        return -EPROTO;
    return sql_run(db, "INSERT INTO node_files VALUES ($1, $2, $3, $4)", SQL_TEXT(id),
                   SQL_TEXT(pool), SQL_INT_IF(json_is_integer(size), json_integer_value(size)),
                   SQL_BOOL(has_unpublished));
}

/* Returns how many there were. */
static int store_page(struct sql_db *db, const char *pool, item_storer *store, const json_t *items,
                      char last_id[ID_SIZE])
{
    int r = json_is_array(items) ? 0 : -EPROTO;

    for (size_t i = 0; r == 0 && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        const char *id = json_optional_text(item, "id");
        if (!id || !id_is_valid(id, NULL))
            return -EPROTO;
        memcpy(last_id, id, ID_SIZE);
        r = store(db, pool, id, item);
    }
    return r < 0 ? r : (int)json_array_size(items);
}

/* The files of that pool, or with NULL the objects. */
static int fetch(struct request *request, const char *node_id, const char *pool)
{
    struct catalog *catalog = request->catalog;
    char last_id[ID_SIZE] = "", path[NODE_TEXT_MAX_BYTES + 64];
    int r;

    do {
        json_auto_t *page = NULL;
        if (pool)
            snprintf(path, sizeof(path), "/v1/pools/%s/files?after=%s", pool, last_id);
        else
            snprintf(path, sizeof(path), "/v1/objects?after=%s", last_id);
        r = inventory_ask(request, node_id, "GET", path, NULL, &page);
        if (r == 0)
            r = catalog_transact(catalog,
                                 store_page(catalog->db, pool, pool ? store_file : store_object,
                                            json_object_get(page, "items"), last_id));
    } while (r > 0);
    return r;
}

int inventory_take(struct request *request, const char *node_id)
{
    struct catalog *catalog = request->catalog;
    json_auto_t *pools = NULL;
    int r =
        catalog_transact(
            catalog, inventory_forget(catalog->db)
                         ?: catalog_get_ids(
                                catalog->db, &pools,
                                "SELECT name FROM pools WHERE node_id = $1 AND NOT " POOL_IS_DOWN,
                                SQL_TEXT(node_id)))
            ?: fetch(request, node_id, NULL);

    for_each_id (pool, pools)
        r = r ?: fetch(request, node_id, pool);
    return r;
}

int inventory_select_nodes(struct request *request, const char *in_cluster, json_t **nodes)
{
    if (request->is_cluster)
        return catalog_get_ids(request->db, nodes, in_cluster);
    return node_require_local(&request->visit, NULL)
               ?: catalog_get_ids(request->db, nodes, "SELECT $1",
                                  SQL_TEXT(request->visit.status.id));
}
