#include "api/recovery/node_inventory.h"

#include "api/catalog/inventory.h"
#include "api/catalog/pools.h"

int inventory_ask(struct op *op, const char *node_id, const char *method, const char *path,
                  const json_t *body, json_t **reply)
{
    node_calls_renew(&op->calls);
    return node_call(&op->calls, node_id, method, path, body, reply);
}

int inventory_require_whole(struct op *op)
{
    return catalog_has_role(op->catalog, CATALOG_MAINTAINER) ? 0 : -ENOLINK;
}

static int store_object(struct sql_db *db, const char *id, json_t *item)
{
    const char *message;
    json_int_t generation;

    if (json_unpack(item, "{sI ss}", "generation", &generation, "message", &message) < 0)
        return -EPROTO;
    return inventory_add_object(db, id, generation, message);
}

static int store_file(struct sql_db *db, const char *pool, const char *id, json_t *item)
{
    const json_t *size;
    int has_unpublished;

    if (json_unpack(item, "{so sb}", "size_bytes", &size, "has_unpublished", &has_unpublished) < 0)
        return -EPROTO;
    return inventory_add_file(
        db, id, pool, json_is_integer(size) ? (uint64_t)json_integer_value(size) : COUNT_UNSET,
        has_unpublished, json_is_true(json_object_get(item, "damaged")));
}

/* Returns how many items there were. */
static int store_page(struct sql_db *db, const char *pool, const json_t *items,
                      char last_id[ID_SIZE])
{
    int r = json_is_array(items) ? 0 : -EPROTO;

    for (size_t i = 0; r == 0 && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        const char *id = json_optional_text(item, "id");

        if (!id || !id_is_valid(id, NULL))
            return -EPROTO;
        memcpy(last_id, id, ID_SIZE);
        r = pool ? store_file(db, pool, id, item) : store_object(db, id, item);
    }
    return r < 0 ? r : (int)json_array_size(items);
}

/* The files of that pool, or with NULL the objects. */
static int fetch(struct op *op, const char *node_id, const char *pool)
{
    char last_id[ID_SIZE] = "", path[NODE_TEXT_SIZE + 64];
    int r;

    do {
        json_auto_t *page = NULL;

        if (pool)
            snprintf(path, sizeof(path), "/v1/pools/%s/files?after=%s", pool, last_id);
        else
            snprintf(path, sizeof(path), "/v1/objects?after=%s", last_id);
        r = inventory_ask(op, node_id, "GET", path, NULL, &page)
                ?: catalog_write(op->catalog,
                                 store_page(db, pool, json_object_get(page, "items"), last_id));
    } while (r > 0);
    return r;
}

int inventory_take(struct op *op, const char *node_id)
{
    json_auto_t *pools = NULL;
    int r =
        catalog_write(op->catalog, inventory_clear(db) ?: pools_list_readable(db, node_id, &pools));

    r = r ?: fetch(op, node_id, NULL);
    for_each_id (pool, pools)
        r = r ?: fetch(op, node_id, pool);
    return r;
}

int inventory_select_nodes(struct op *op, enum node_set in_cluster, json_t **nodes)
{
    if (op->is_cluster)
        return nodes_list(op->db, in_cluster, nodes);
    return op_require_node(op, NULL)
               ?: (*nodes = json_pack("[s]", op->calls.status.id)) ? 0
                                                                   : -ENOMEM;
}
