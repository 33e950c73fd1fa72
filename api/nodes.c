#include "api/nodes.h"

#include "api/reply.h"

static struct sql_value sql_field(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);

    return json_is_string(field) ? SQL_TEXT(json_string_value(field))
                                 : SQL_INT(json_integer_value(field));
}

static int record_pools(sqlite3 *db, const struct node_status *status)
{
    int r = sql_run(db, "DELETE FROM pools WHERE node_id = $1", SQL_TEXT(status->id));

    for (size_t i = 0; r == 0 && i < json_array_size(status->pools); i++) {
        const json_t *pool = json_array_get(status->pools, i);
        r = sql_run(db,
                    "INSERT INTO pools (node_id, name, cache, block_bytes, total_bytes, free_bytes)"
                    " VALUES ($1, $2, $3, $4, $5, $6)",
                    SQL_TEXT(status->id), sql_field(pool, "name"), sql_field(pool, "cache"),
                    sql_field(pool, "block_bytes"), sql_field(pool, "total_bytes"),
                    sql_field(pool, "free_bytes"));
    }
    return r;
}

int nodes_record(sqlite3 *db, const struct node_status *status)
{
    if (!status->id)
        return 0;

    char *rdma = json_dumps(status->rdma, JSON_COMPACT),
         *nbd = json_dumps(status->nbd, JSON_COMPACT);
    int r = -ENOMEM;
    if (rdma && nbd)
        r = sql_run(db,
                    "INSERT INTO nodes (id, version, rdma, nbd) VALUES ($1, $2, $3, $4)"
                    " ON CONFLICT (id) DO UPDATE SET version = $2, rdma = $3, nbd = $4",
                    SQL_TEXT(status->id), SQL_TEXT(status->version), SQL_TEXT(rdma), SQL_TEXT(nbd));
    free(rdma);
    free(nbd);
    return r < 0 ? r : record_pools(db, status);
}

int nodes_get_readiness(struct request *request)
{
    node_look(&request->visit);
    int r = node_require(&request->visit, NULL);
    if (r < 0)
        return r;
    if (json_array_size(request->visit.status.pools) == 0)
        return refuse(request, 503, "node_unavailable", "The storage node has no pool.");
    return http_reply(request->http, 200, json_pack("{sb}", "ready", true));
}

static json_t *render_node(sqlite3_stmt *row)
{
    return json_pack("{ss ss sb so so}", "id", sql_text(row, 4), "version", sql_text(row, 0),
                     "reachable", sqlite3_column_int(row, 1), "rdma",
                     json_loads(sql_text(row, 2), 0, NULL), "nbd",
                     json_loads(sql_text(row, 3), 0, NULL));
}

int nodes_list(struct request *request)
{
    return reply_page(request, render_node,
                      "SELECT version, id = $3, rdma, nbd, id FROM nodes"
                      " WHERE id > $1 ORDER BY id LIMIT $2",
                      request->visit.status.id);
}
