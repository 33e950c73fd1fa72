#include "api/nodes.h"

#include <stdio.h>
#include <string.h>

#include "api/reply.h"

static struct sql_value sql_field(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);

    return json_is_string(field) ? SQL_TEXT(json_string_value(field))
                                 : SQL_INT(json_integer_value(field) + json_is_true(field));
}

#define POOL_COLUMNS                                                                               \
    "cache, block_bytes, total_bytes, free_bytes, max_volume_bytes, is_full, has_reflinks, health"
#define POOL_VALUES "$3, $4, $5, $6, $7, $8, $9, $10"

static int record_pools(sqlite3 *db, const struct node_status *status)
{
    char names[NODE_POOLS_MAX * (NODE_TEXT_MAX_BYTES + 1) + 2] = " ";
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(status->pools); i++) {
        const json_t *pool = json_array_get(status->pools, i);
        size_t used = strlen(names);
        snprintf(names + used, sizeof(names) - used, "%s ", (char *)sql_field(pool, "name").bytes);
        r = sql_run(
            db,
            "INSERT INTO pools (node_id, name, " POOL_COLUMNS ") VALUES ($1, $2, " POOL_VALUES
            ") ON CONFLICT (node_id, name) DO UPDATE SET (" POOL_COLUMNS ") = (" POOL_VALUES ")",
            SQL_TEXT(status->id), sql_field(pool, "name"), sql_field(pool, "cache"),
            sql_field(pool, "block_bytes"), sql_field(pool, "total_bytes"),
            sql_field(pool, "free_bytes"), sql_field(pool, "max_volume_bytes"),
            sql_field(pool, "full"), sql_field(pool, "reflinks"), sql_field(pool, "health"));
    }
    if (r < 0)
        return r;
    return sql_run(db, "DELETE FROM pools WHERE node_id = $1 AND $2 NOT LIKE '% ' || name || ' %'",
                   SQL_TEXT(status->id), SQL_TEXT(names));
}

static int record_ailing_volumes(sqlite3 *db, json_t *volumes)
{
    int r = sql_run(db, "DELETE FROM ailing_volumes WHERE id <> ''");
    const json_t *health;
    const char *id;

    json_object_foreach (volumes, id, health) {
        if (r == 0)
            r = sql_run(db, "INSERT INTO ailing_volumes (id, health) VALUES ($1, $2)", SQL_TEXT(id),
                        SQL_TEXT(json_string_value(health) ?: "unknown"));
    }
    return r;
}

int nodes_record(sqlite3 *db, const struct node_status *status)
{
    int r = sql_run(db, "UPDATE nodes SET reachable = FALSE WHERE reachable AND id <> $1",
                    SQL_TEXT(status->id ?: ""));

    if (r < 0 || !status->id)
        return r;
    AUTO(free_text) char *rdma = json_dumps(status->rdma, JSON_COMPACT);
    AUTO(free_text) char *nbd = json_dumps(status->nbd, JSON_COMPACT);
    if (!rdma || !nbd)
        return -ENOMEM;
    r = sql_run(
        db,
        "INSERT INTO nodes (id, version, rdma, nbd, reachable) VALUES ($1, $2, $3, $4, TRUE)"
        " ON CONFLICT (id) DO UPDATE SET version = $2, rdma = $3, nbd = $4, reachable = TRUE",
        SQL_TEXT(status->id), SQL_TEXT(status->version), SQL_TEXT(rdma), SQL_TEXT(nbd));
    if (r == 0)
        r = record_pools(db, status);
    return r < 0 ? r : record_ailing_volumes(db, status->ailing_volumes);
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
                      "SELECT version, reachable, rdma, nbd, id FROM nodes"
                      " WHERE id > $1 ORDER BY id LIMIT $2",
                      NULL);
}
