#include "api/catalog/pools.h"

#include "api/catalog/sql/fragments.h"

enum {
    CANDIDATES_MAX = 16
};

// clang-format off
/* Only an overcommit ratio needs the sum over the nodes that share the pool. */
#define ON_ALL_NODES(column)                                                                       \
    "CASE WHEN p.shared_id IS NULL OR overcommit_percent IS NULL THEN g." column " ELSE"           \
    " (SELECT sum(o." column ") FROM pools q JOIN pool_charges o USING (node_id, name)"            \
    " WHERE q.name = p.name AND q.shared_id = p.shared_id) END"

static const struct table table = {
    "pools", "p", &pool_type,
    .joins = "LEFT JOIN pool_charges g ON g.node_id = p.node_id AND g.name = p.name"
             " LEFT JOIN pool_capacities c ON c.node_id = p.node_id AND c.name = p.name",
    .derived = (const struct field_sql[]){
        {"capacity", "coalesce(c.capacity, '{}')"},
        {"overcommit_percent", "overcommit_percent"},
        {"reserved_part", "(SELECT sum(part) FROM reservations r"
                          " WHERE r.node_id = p.node_id AND r.pool = p.name AND part > 0)"},
        {"thin_bytes", "g.thin_bytes"},
        {"thick_bytes", "g.thick_bytes"},
        {"all_thin_bytes", ON_ALL_NODES("thin_bytes")},
        {"all_thick_bytes", ON_ALL_NODES("thick_bytes")},
        {"is_reachable", "(SELECT reachable FROM nodes WHERE id = p.node_id)"},
        {0},
    },
};
// clang-format on

const struct paged_list pool_list = {&table, "p.node_id || p.name", "TRUE"};
const struct paged_list best_pool_list = {
    &table, "p.name",
    "p.node_id = (SELECT q.node_id FROM pools q JOIN nodes n ON n.id = q.node_id"
    " WHERE q.name = p.name AND " NODE_TAKES_VOLUMES
    " AND ($4 IS NULL OR q.zone = $4) ORDER BY q.headroom DESC LIMIT 1)"};

int pools_load(struct sql_db *db, const char *node_id, const char *name, struct node_pool *pool)
{
    return table_load(db, &table, pool, "WHERE p.node_id = $1 AND p.name = $2", SQL_TEXT(node_id),
                      SQL_TEXT(name));
}

int pools_select(struct sql_db *db, const char *node_id, struct records *pools)
{
    return table_select(db, &table, pools, node_id ? "WHERE p.node_id = $1" : "",
                        SQL_TEXT(node_id));
}

int pools_find_node(struct sql_db *db, const char *name, char node_id[ID_SIZE])
{
    return catalog_get_id(db, node_id,
                          "SELECT min(node_id) FROM pools WHERE name = $1 HAVING count(*) < 2",
                          SQL_TEXT(name));
}

int pools_find_default(struct sql_db *db, const char *node_id, char name[NODE_TEXT_SIZE])
{
    int r = sql_select(
        db, SQL_TARGETS(INTO_TEXT(name, NODE_TEXT_SIZE)),
        node_id ? "SELECT name FROM pools WHERE node_id = $1 ORDER BY name <> 'default', name"
                : "SELECT coalesce((SELECT name FROM pools WHERE name = 'default' LIMIT 1),"
                  " (SELECT min(name) FROM pools))",
        SQL_TEXT(node_id));

    return r == 0 && !*name ? -ENOENT : r;
}

int pools_list_readable(struct sql_db *db, const char *node_id, json_t **names)
{
    return catalog_get_ids(db, names,
                           "SELECT name FROM pools WHERE node_id = $1 AND NOT " POOL_IS_DOWN,
                           SQL_TEXT(node_id));
}

int pools_is_served(struct sql_db *db, const char *shared_id)
{
    return catalog_has_row(db,
                           "SELECT 1 FROM pools JOIN nodes n ON n.id = node_id"
                           " WHERE shared_id = $1 AND health = 'ok' AND reachable",
                           SQL_TEXT(shared_id));
}

#define REPORTED                                                                                   \
    "cache, block_bytes, total_bytes, free_bytes, max_volume_bytes, is_full, has_reflinks,"        \
    " health, type, shares_thick, least_volume_bytes, refused_tenants"
#define REPORTED_VALUES "$3, $4, $5, $6, $7, $8, $9, $10, $11, $13, $14, $15"

/* A node that cannot reach a shared pool does not know its ID, so the last known one stays. */
int pools_record(struct sql_db *db, const struct node_pool *pool)
{
    int r = sql_run(
        db,
        "INSERT INTO pools (node_id, name, shared_id, zone, " REPORTED ")"
        " VALUES ($1, $2, $12, (SELECT zone FROM nodes WHERE id = $1), " REPORTED_VALUES ")"
        " ON CONFLICT (node_id, name) DO UPDATE SET (" REPORTED ") = (" REPORTED_VALUES "),"
        " shared_id = CASE WHEN pools.type = $11 THEN coalesce($12, pools.shared_id) ELSE $12 END,"
        " trouble = NULL WHERE $10 <> 'missing'",
        SQL_TEXT(pool->node_id), SQL_TEXT(pool->name), SQL_TEXT(pool->cache),
        SQL_INT(pool->block_bytes), SQL_INT(pool->total_bytes), SQL_INT(pool->free_bytes),
        SQL_INT(pool->max_volume_bytes), SQL_BOOL(pool->is_full), SQL_BOOL(pool->has_reflinks),
        SQL_TEXT(pool->health), SQL_TEXT(pool->type), SQL_TEXT_IF_ANY(pool->shared_id),
        SQL_BOOL(pool->shares_thick), SQL_INT(pool->least_volume_bytes),
        SQL_INT(pool->refused_tenants));

    if (r == 0 && pool_is_missing(pool))
        r = sql_run(db,
                    "UPDATE pools SET health = 'missing', trouble = $3, total_bytes = 0,"
                    " free_bytes = 0, is_full = FALSE, refused_tenants = 0 WHERE node_id = $1 AND "
                    "name = $2",
                    SQL_TEXT(pool->node_id), SQL_TEXT(pool->name),
                    SQL_TEXT_IF_ANY(pool->out_of_service_reason));
    return r ?: pools_rank(db, pool->node_id, pool->name);
}

static bool is_listed(const json_t *names, const char *wanted)
{
    bool found = false;

    for_each_id (name, names)
        found |= text_equals(name, wanted);
    return found;
}

int pools_remove_others(struct sql_db *db, const char *node_id, const json_t *kept_names)
{
    json_auto_t *names = NULL;
    int r =
        catalog_get_ids(db, &names, "SELECT name FROM pools WHERE node_id = $1", SQL_TEXT(node_id));

    for_each_id (name, names) {
        if (r == 0 && !is_listed(kept_names, name))
            r = sql_run(db, "DELETE FROM pools WHERE node_id = $1 AND name = $2", SQL_TEXT(node_id),
                        SQL_TEXT(name));
    }
    return r;
}

int pools_follow_zone(struct sql_db *db, const char *node_id)
{
    return sql_run(
        db, "UPDATE pools SET zone = (SELECT zone FROM nodes WHERE id = $1) WHERE node_id = $1",
        SQL_TEXT(node_id));
}

/* The growth is about the volumes' sizes while those are small, and nears half of the free space as
 * they grow. So even in an overcommitted pool, each new volume counts for something. */
int pools_rank(struct sql_db *db, const char *node_id, const char *name)
{
    return sql_run(
        db,
        "UPDATE pools SET headroom = CASE WHEN is_full OR health <> 'ok' THEN -1e30 ELSE free_bytes"
        " - coalesce((SELECT (thin_bytes + thick_bytes) * free_bytes"
        "  / (2 * (thin_bytes + thick_bytes) + free_bytes) FROM pool_charges"
        "  WHERE node_id = $1 AND name = $2 AND thin_bytes + thick_bytes > 0), 0)"
        " - 1.0 * total_bytes / $3 * coalesce((SELECT sum(part) FROM reservations"
        "  WHERE node_id = $1 AND pool = $2 AND part > 0), 0) END WHERE node_id = $1 AND name = $2",
        SQL_TEXT(node_id), SQL_TEXT(name), SQL_INT(QOS_WHOLE_POOL));
}

int pools_charge(struct sql_db *db, const char *node_id, const char *name, bool thick,
                 int64_t bytes)
{
    int r = sql_run(db,
                    "INSERT INTO pool_charges (node_id, name, thin_bytes, thick_bytes)"
                    " VALUES ($1, $2, $3, $4) ON CONFLICT (node_id, name) DO UPDATE"
                    " SET thin_bytes = pool_charges.thin_bytes + excluded.thin_bytes,"
                    " thick_bytes = pool_charges.thick_bytes + excluded.thick_bytes",
                    SQL_TEXT(node_id), SQL_TEXT(name), SQL_INT(thick ? 0 : bytes),
                    SQL_INT(thick ? bytes : 0));

    return r ?: pools_rank(db, node_id, name);
}

int pools_recount_charges(struct sql_db *db)
{
    return sql_run(db, "DELETE FROM pool_charges")
               ?: sql_run(
                      db,
                      "INSERT INTO pool_charges (node_id, name, thin_bytes, thick_bytes)"
                      " SELECT node_id, pool,"
                      " sum(CASE WHEN thick THEN 0.0 ELSE 1.0 * size_bytes END),"
                      " sum(CASE WHEN thick THEN 1.0 * size_bytes ELSE 0.0 END)"
                      " FROM (SELECT node_id, pool, thick, size_bytes FROM volumes"
                      "  WHERE is_charged UNION ALL SELECT to_node_id, to_pool, thick, size_bytes"
                      "  FROM moves JOIN volumes v ON v.id = volume_id WHERE NOT is_copied"
                      " ) AS held GROUP BY node_id, pool");
}

#define IN_ZONE_IF_ANY " AND ($2 IS NULL OR p.zone = $2)"

/* Each case has its own SQL, because the databases use no index for `$2 IS NULL OR column = $2`. */
static const char *candidate_condition(const struct placement_constraints *constraints,
                                       enum candidate_filter filter)
{
    if (filter == CANDIDATES_LISTENING_ALIKE)
        return IN_ZONE_IF_ANY " AND (SELECT NOT " NODE_LACKS_ANY_LISTENER
                              " FROM nodes n, nodes o WHERE n.id = p.node_id AND o.id = $4)";
    if (filter == CANDIDATES_OF_TENANT)
        return " AND p.node_id IN (SELECT node_id FROM reservations"
               " WHERE tenant_id = $6 AND pool = $1)" IN_ZONE_IF_ANY;
    if (constraints->node_id)
        return " AND p.node_id = $3" IN_ZONE_IF_ANY;
    return constraints->zone ? " AND p.zone = $2" : "";
}

int pools_list_candidates(struct sql_db *db, const struct placement_constraints *constraints,
                          enum candidate_filter filter, const char *tenant_id, json_t **node_ids)
{
    struct statement sql = {0};

    statement_add(&sql,
                  "SELECT p.node_id FROM pools p WHERE p.name = $1%s"
                  " AND p.node_id <> coalesce($4, '') AND (SELECT " NODE_TAKES_VOLUMES
                  " FROM nodes n WHERE n.id = p.node_id) ORDER BY headroom DESC LIMIT $5",
                  candidate_condition(constraints, filter));
    return catalog_get_ids(db, node_ids, sql.text, SQL_TEXT(constraints->pool),
                           SQL_TEXT(constraints->zone), SQL_TEXT(constraints->node_id),
                           SQL_TEXT(constraints->leaves_node_id), SQL_INT(CANDIDATES_MAX),
                           SQL_TEXT(tenant_id));
}

int pools_count_matching(struct sql_db *db, const struct placement_constraints *constraints,
                         uint64_t *named, uint64_t *in_zone)
{
    return sql_select(db, SQL_TARGETS(INTO(*named), INTO(*in_zone)),
                      "SELECT count(*), sum(CASE WHEN $2 IS NULL OR zone = $2 THEN 1 END)"
                      " FROM pools WHERE name = $1 AND ($3 IS NULL OR node_id = $3)",
                      SQL_TEXT(constraints->pool), SQL_TEXT(constraints->zone),
                      SQL_TEXT(constraints->node_id));
}
