#include "api/catalog/reservations.h"

#include "api/catalog/pools.h"
#include "api/catalog/sql/fragments.h"

// clang-format off
#define POOLS_AMONG(places)                                                                        \
    "SELECT p.node_id, p.name, c.capacity, r.part, EXISTS (SELECT 1 FROM volumes v"                \
    "  WHERE v.tenant_id = $1 AND v.kind = 'volume' AND v.node_id = p.node_id"                     \
    "  AND v.pool = p.name) AS is_used"                                                            \
    " FROM (" places ") AS places CROSS JOIN pools p"                                              \
    " LEFT JOIN pool_capacities c ON c.node_id = p.node_id AND c.name = p.name"                    \
    " LEFT JOIN reservations r ON r.tenant_id = $1 AND r.node_id = p.node_id AND r.pool = p.name"  \
    " WHERE p.node_id = places.node_id AND p.name = places.pool"                                   \
    " ORDER BY is_used DESC, places.rank, p.node_id, p.name"

/* For a tenant without volumes. It prefers the node where the tenant has reserved that pool. */
#define DEFAULT_POOL                                                                               \
    "SELECT q.node_id, q.name AS pool, 0 AS rank FROM pools q JOIN nodes n ON n.id = q.node_id"    \
    " LEFT JOIN reservations o ON o.tenant_id = $1 AND o.node_id = q.node_id AND o.pool = q.name"  \
    " WHERE NOT EXISTS (SELECT 1 FROM volumes WHERE tenant_id = $1 AND kind = 'volume')"           \
    " ORDER BY NOT (" NODE_TAKES_VOLUMES "), q.name <> 'default', q.name,"                         \
    " coalesce(o.part, 0) DESC, q.headroom DESC LIMIT 1"

#define ALL_OF_TENANT                                                                              \
    "SELECT node_id, pool, min(rank) AS rank FROM ("                                               \
    " SELECT node_id, pool, 1 AS rank FROM reservations WHERE tenant_id = $1"                      \
    " UNION ALL SELECT * FROM (" DEFAULT_POOL ") AS usual) AS each GROUP BY node_id, pool"
// clang-format on

int reservations_select_pools(struct sql_db *db, const char *tenant_id, const char *only_volume_id,
                              struct sql_row **pools)
{
    return sql_query(db, pools,
                     only_volume_id
                         ? POOLS_AMONG("SELECT node_id, pool, 0 AS rank FROM volumes WHERE id = $2")
                         : POOLS_AMONG(ALL_OF_TENANT),
                     SQL_TEXT(tenant_id), SQL_TEXT(only_volume_id));
}

int reservations_next_pool(struct sql_row *pools, struct reserved_pool *pool)
{
    char capacity[QOS_TEXT_SIZE];
    int r = sql_next(pools);

    if (r <= 0)
        return r;
    sql_read(pools, SQL_TARGETS(INTO(pool->node_id), INTO(pool->name), INTO(capacity),
                                INTO(pool->part), INTO(pool->has_volumes)));
    return qos_parse_capacity(capacity, &pool->capacity) ?: 1;
}

int reservations_exist(struct sql_db *db, const char *tenant_id)
{
    return catalog_has_row(db, "SELECT 1 FROM reservations WHERE tenant_id = $1 AND part > 0",
                           SQL_TEXT(tenant_id));
}

int reservations_find_overbooked(struct sql_db *db, const char *id, char pool[NODE_TEXT_SIZE],
                                 int64_t *parts)
{
    struct statement sql = {0};

    statement_add(&sql, "SELECT pool, sum(part) FROM reservations WHERE part > 0");
    if (id)
        statement_add(&sql, " AND (node_id, pool) IN (SELECT node_id, pool FROM %s)",
                      kind_of(id) == KIND_TENANT ? "reservations WHERE tenant_id = $2 AND part > 0"
                                                 : "volumes WHERE id = $2");
    statement_add(&sql, " GROUP BY node_id, pool HAVING sum(part) > $1");
    return sql_select(db, SQL_TARGETS(INTO_TEXT(pool, NODE_TEXT_SIZE), INTO(*parts)), sql.text,
                      SQL_INT(QOS_WHOLE_POOL), SQL_TEXT(id));
}

int reservations_note_pools(struct sql_db *db, const char *id)
{
    const char *column = id && kind_of(id) == KIND_TENANT ? "tenant_id = $1" : "id = $1";
    struct statement sql = {0};

    statement_add(&sql,
                  "INSERT INTO reservations (tenant_id, node_id, pool, part)"
                  " SELECT DISTINCT tenant_id, node_id, pool, 0 FROM volumes"
                  " WHERE kind = 'volume' AND %s ON CONFLICT DO NOTHING",
                  id ? column : "TRUE");
    return sql_run(db, sql.text, SQL_TEXT(id));
}

int reservations_store(struct sql_db *db, const char *tenant_id, const struct reserved_pool *pool,
                       int64_t part)
{
    int r =
        sql_run(db,
                "INSERT INTO reservations (tenant_id, node_id, pool, part) VALUES ($1, $2, $3, $4)"
                " ON CONFLICT (tenant_id, node_id, pool) DO UPDATE SET part = $4",
                SQL_TEXT(tenant_id), SQL_TEXT(pool->node_id), SQL_TEXT(pool->name), SQL_INT(part));

    return r ?: pools_rank(db, pool->node_id, pool->name);
}

int reservations_forget_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "DELETE FROM reservations WHERE node_id = $1", SQL_TEXT(node_id));
}
