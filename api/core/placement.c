#include "api/core/placement.h"

#include <errno.h>
#include <stdio.h>

#include "api/rest/nodes.h"
#include "quota/qos.h"

enum {
    CANDIDATES_MAX = 16
};

int placement_rank(struct sql_db *db, const char *node_id, const char *pool)
{
    return sql_run(
        db,
        "UPDATE pools SET headroom = CASE WHEN is_full OR health <> 'ok' THEN -1e30 ELSE free_bytes"
        " - coalesce((SELECT thin_bytes + thick_bytes FROM pool_charges WHERE node_id = $1 AND "
        "name = $2), 0)"
        " - 1.0 * total_bytes / $3 * coalesce((SELECT sum(part) FROM reservations"
        "  WHERE node_id = $1 AND pool = $2 AND part > 0), 0) END WHERE node_id = $1 AND name = $2",
        SQL_TEXT(node_id), SQL_TEXT(pool), SQL_INT(QOS_WHOLE_POOL));
}

int placement_read(struct request *request, struct json_fields *fields, struct wish *wish,
                   char node_id[ID_SIZE])
{
    const char *node = NULL;

    json_field_string(fields, "pool", JSON_OPTIONAL, NAME_MAX_BYTES, &wish->pool);
    json_field_string(fields, "zone", JSON_OPTIONAL, NAME_MAX_BYTES, &wish->zone);
    json_field_string(fields, "node", JSON_OPTIONAL, NAME_MAX_BYTES, &node);
    if (!node)
        return 0;
    if (request->caller.role != ROLE_OPERATOR)
        return refuse(request, 403, "forbidden", "Only the operator may choose a 'node'.");
    wish->node_id = node_id;
    return nodes_find(request, node, node_id);
}

static int name_default_pool(struct request *request, const char *node_id,
                             char name[NODE_TEXT_MAX_BYTES + 1])
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        request->db, &row,
        node_id ? "SELECT name FROM pools WHERE node_id = $1 ORDER BY name <> 'default', name"
                : "SELECT coalesce((SELECT name FROM pools WHERE name = 'default' LIMIT 1),"
                  " (SELECT min(name) FROM pools))",
        SQL_TEXT(node_id));

    if (r == -ENOENT || (r == 0 && !*sql_text(row, 0)))
        return refuse(request, 503, "node_unavailable", "No storage node has a pool.");
    if (r == 0)
        sql_copy_text(row, 0, name, NODE_TEXT_MAX_BYTES + 1);
    return r;
}

/* A condition that may be absent would keep the databases from their indexes. */
#define CANDIDATES(condition)                                                                      \
    "SELECT p.node_id FROM pools p WHERE p.name = $1" condition                                    \
    " AND p.node_id <> coalesce($4, '')"                                                           \
    " AND (SELECT " NODE_TAKES_VOLUMES                                                             \
    " FROM nodes n WHERE n.id = p.node_id) ORDER BY headroom DESC LIMIT $5"
#define IN_ANY_ZONE " AND ($2 IS NULL OR p.zone = $2)"

#define LISTENS_ALIKE                                                                              \
    " AND (SELECT NOT " NODE_LACKS_ANY_LISTENER " FROM nodes n, nodes o"                           \
    " WHERE n.id = p.node_id AND o.id = $4)"

static const char *best_for(const struct wish *wish)
{
    if (wish->node_id)
        return CANDIDATES(" AND p.node_id = $3" IN_ANY_ZONE);
    return wish->zone ? CANDIDATES(" AND p.zone = $2") : CANDIDATES("");
}

struct search {
    struct request *request;
    struct wish wish;
    int (*settle)(struct request *request, const struct pool_room *room, void *context);
    void *context;
    struct problem first_refusal;
};

static int try_node(struct search *search, const char *node_id)
{
    struct request *request = search->request;
    struct pool_room room;

    return capacity_find_pool(request, node_id, search->wish.pool, &room)
               ?: catalog_try(request->db, true, search->settle(request, &room, search->context));
}

/* Returns 1 if one of them has taken the volume. */
static int try_all(struct search *search, const char *sql)
{
    struct request *request = search->request;
    struct problem *problem = &request->http->problem;
    const struct wish *wish = &search->wish;
    json_auto_t *nodes = NULL;
    int r = catalog_get_ids(request->db, &nodes, sql, SQL_TEXT(wish->pool), SQL_TEXT(wish->zone),
                            SQL_TEXT(wish->node_id), SQL_TEXT(wish->leaves_node_id),
                            SQL_INT(CANDIDATES_MAX), SQL_TEXT(request->tenant_id));

    for_each_id (node_id, nodes) {
        int tried = r ?: try_node(search, node_id);

        if (tried == 0 || !problem->status)
            return tried ?: 1;
        if (!search->first_refusal.status)
            search->first_refusal = *problem;
        *problem = (struct problem){0};
    }
    return r;
}

static int refuse_without_candidate(struct request *request, const struct wish *wish)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row,
                    "SELECT count(*), sum(CASE WHEN $2 IS NULL OR zone = $2 THEN 1 END) FROM pools"
                    " WHERE name = $1 AND ($3 IS NULL OR node_id = $3)",
                    SQL_TEXT(wish->pool), SQL_TEXT(wish->zone), SQL_TEXT(wish->node_id));

    if (r < 0 || !sql_int(row, 0))
        return r ?: refuse_missing(request, "pool", wish->pool);
    if (!sql_int(row, 1))
        return refuse(request, 404, "not_found", "The pool '%s' does not exist in the zone '%s'.",
                      wish->pool, wish->zone);
    return refuse(request, 503, "node_unavailable",
                  "No storage node that is asked for takes new volumes in the pool '%s': each is "
                  "cordoned, or does not answer.",
                  wish->pool);
}

int placement_try(struct request *request, struct wish wish,
                  int (*settle)(struct request *request, const struct pool_room *room,
                                void *context),
                  void *context)
{
    char pool[NODE_TEXT_MAX_BYTES + 1];
    int r = wish.node_id || !request->is_cluster ? nodes_require(request, wish.node_id) : 0;

    wish.node_id = wish.node_id ?: request->visit.status.id;
    if (r == 0 && !wish.pool)
        r = name_default_pool(request, wish.node_id, pool);
    wish.pool = wish.pool ?: pool;
    struct search search = {request, wish, settle, .context = context};
    /* Hosts will want to attach it as they did before. */
    if (r == 0 && wish.leaves_node_id && !wish.node_id)
        r = try_all(&search, CANDIDATES(IN_ANY_ZONE LISTENS_ALIKE));
    r = r ?: try_all(&search, best_for(&wish));
    /* Some QoS settings hold only where the tenant is already. */
    if (r == 0 && search.first_refusal.status && !wish.node_id)
        r = try_all(&search, CANDIDATES(" AND p.node_id IN (SELECT node_id FROM reservations"
                                        " WHERE tenant_id = $6 AND pool = $1)" IN_ANY_ZONE));
    if (r != 0 || !search.first_refusal.status)
        return r ? MIN(r, 0) : refuse_without_candidate(request, &wish);
    return refuse(request, search.first_refusal.status, search.first_refusal.code, "%s",
                  search.first_refusal.detail.text);
}
