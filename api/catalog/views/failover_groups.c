#include "api/catalog/views/failover_groups.h"

#include "api/catalog/sql/fragments.h"
#include "api/catalog/sql/query.h"

enum {
    CANDIDATES_MAX = 16
};

// clang-format off
/* A group's statements take its node, its pool and its tenant, and then a value of their own. */
#define OF_GROUP(group)                                                                            \
    SQL_TEXT((group)->node_id), SQL_TEXT((group)->pool), SQL_TEXT((group)->tenant_id)

#define NODE_IS_LEAVING                                                                            \
    "(n.state = 'draining' OR (NOT n.reachable AND n.trouble IS NULL AND n.address IS NOT NULL))"

/* For a session `s` on the node `n` with the pool `p`: its host cannot reach it there. */
#define SESSION_IS_UNSERVED                                                                        \
    "s.shared_pool = p.name AND (SELECT " NODE_LACKS_LISTENER("s.protocol")                        \
    " FROM nodes o WHERE o.id = n.id)"

#define ATTACHMENTS                                                                                \
    " FROM sessions s JOIN attachments a ON a.session_id = s.id WHERE s.node_id = $1"              \
    " AND s.tenant_id = $3 AND s.shared_pool = $2 AND a.state <> 'detaching'"
#define IS_UNSERVED NODE_LACKS_LISTENER("s.protocol")

/* For an attachment `a` in a session `s`: its host may be unable to use the TLS that `n` requires. */
#define MAY_LACK_TLS                                                                               \
    "CASE s.protocol WHEN 'nbd' THEN a.host_id IS NOT NULL AND " NODE_LACKS_PLAIN_NBD              \
    " WHEN 'nvme-tcp' THEN " NODE_LACKS_PLAIN_TCP " AND NOT EXISTS (SELECT 1 FROM hosts h"         \
    "  WHERE h.id = a.host_id AND h.abilities LIKE '%\"nvme_tls\":true%') END"
#define SHORTFALL                                                                                  \
    "(SELECT coalesce(sum(CASE WHEN " IS_UNSERVED " THEN 2 WHEN " MAY_LACK_TLS " THEN 1 END), 0)"  \
    ATTACHMENTS ")"
#define FIRST_PROTOCOL(condition) "(SELECT min(s.protocol)" ATTACHMENTS " AND " condition ")"
// clang-format on

int failover_list_leaving_nodes(struct sql_db *db, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT id FROM nodes n WHERE " NODE_IS_LEAVING " AND EXISTS (SELECT 1"
        " FROM pools p JOIN volumes v ON v.node_id = p.node_id AND v.pool = p.name"
        " WHERE p.node_id = n.id AND shared_id IS NOT NULL) ORDER BY random()");
}

int failover_list_impaired_nodes(struct sql_db *db, json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT n.id FROM pools p JOIN nodes n ON n.id = p.node_id"
                           " WHERE shared_id IS NOT NULL AND n.reachable AND (" POOL_IS_DOWN
                           " OR EXISTS (SELECT 1 FROM sessions s WHERE s.node_id = n.id"
                           " AND " SESSION_IS_UNSERVED ")) ORDER BY random()");
}

int failover_list_groups(struct sql_db *db, const char *node_id, json_t **keys)
{
    return catalog_get_ids(
        db, keys,
        "SELECT tenant_id || ' ' || pool FROM (SELECT DISTINCT pool, tenant_id FROM volumes"
        " WHERE node_id = $1 AND pool IN (SELECT name FROM pools WHERE node_id = $1"
        "  AND shared_id IS NOT NULL)) AS users ORDER BY NOT EXISTS (SELECT 1 FROM sessions s"
        " WHERE s.node_id = $1 AND s.tenant_id = users.tenant_id AND s.shared_pool = users.pool)",
        SQL_TEXT(node_id));
}

struct failover_group failover_group_of(const char *node_id, const char *key)
{
    const char *pool = strchr(key, ' ') + 1;
    struct failover_group group;

    TEXT_SET(group.node_id, node_id);
    text_set(group.tenant_id, MIN(pool - key, ID_SIZE), key);
    TEXT_SET(group.pool, pool);
    return group;
}

int failover_load_status(struct sql_db *db, const struct failover_group *group,
                         struct group_status *status)
{
    return sql_select(db,
                      SQL_TARGETS(INTO(status->node_is_reachable), INTO(status->pool_is_down),
                                  INTO(status->node_is_leaving),
                                  INTO(status->has_unserved_session)),
                      "SELECT n.reachable, " POOL_IS_DOWN ", " NODE_IS_LEAVING
                      ", n.reachable AND EXISTS (SELECT 1 FROM sessions s WHERE s.node_id = $1"
                      "  AND s.tenant_id = $3 AND " SESSION_IS_UNSERVED ")"
                      " FROM pools p JOIN nodes n ON n.id = p.node_id WHERE p.node_id = $1"
                      " AND p.name = $2 AND EXISTS (SELECT 1 FROM volumes"
                      "  WHERE node_id = $1 AND pool = $2 AND tenant_id = $3 AND state <> 'lost')",
                      OF_GROUP(group));
}

#define IS_ATTACHED "EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)"

int failover_list_volumes(struct sql_db *db, const struct failover_group *group, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT id FROM volumes v WHERE node_id = $1 AND pool = $2 AND tenant_id = $3"
        " AND (state <> 'lost' OR " IS_ATTACHED ") ORDER BY NOT " IS_ATTACHED,
        OF_GROUP(group));
}

#define FAMILY                                                                                     \
    "SELECT id FROM volumes WHERE node_id = $2 AND pool = $3 AND state <> 'lost'"                  \
    " AND (id = $1 OR (kind = 'snapshot' AND source_id = $1))"

int failover_list_family(struct sql_db *db, const struct volume *volume, json_t **ids)
{
    const struct sql_value *values =
        SQL_VALUES(SQL_TEXT(volume->id), SQL_TEXT(volume->node_id), SQL_TEXT(volume->pool));

    return catalog_get_ids_values(db, ids, FAMILY, values)
               ?: catalog_has_row_values(
                      db, "SELECT 1 FROM volumes WHERE fill_from IN (" FAMILY ")", values);
}

// clang-format off
int failover_list_candidates(struct sql_db *db, const struct failover_group *group, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT n.id FROM pools p JOIN nodes o ON o.id = p.node_id"
        " JOIN pools q ON q.name = p.name AND q.shared_id = p.shared_id AND q.node_id <> $1"
        " JOIN nodes n ON n.id = q.node_id WHERE p.node_id = $1 AND p.name = $2"
        " AND q.health = 'ok' AND " NODE_TAKES_VOLUMES " AND " NODE_IS_TIDY("n.id")
        " ORDER BY " SHORTFALL ", coalesce(o.zone, '') <> coalesce(n.zone, ''),"
        " " NODE_LACKS_ANY_LISTENER ", q.headroom DESC LIMIT $4",
        OF_GROUP(group), SQL_INT(CANDIDATES_MAX));
}
// clang-format on

int failover_shortfall(struct sql_db *db, const struct failover_group *group, const char *node_id,
                       struct shortfall_causes *causes)
{
    int64_t shortfall = 0;

    return sql_select(
               db,
               SQL_TARGETS(INTO(shortfall), INTO(causes->unserved), INTO(causes->only_with_tls)),
               "SELECT " SHORTFALL ", " FIRST_PROTOCOL(IS_UNSERVED) ", " FIRST_PROTOCOL(
                   MAY_LACK_TLS) " FROM nodes o, nodes n WHERE o.id = $1 AND n.id = $4",
               OF_GROUP(group), SQL_TEXT(node_id))
               ?: (int)shortfall;
}

int failover_has_working_attachment(struct sql_db *db, const struct failover_group *group)
{
    return catalog_has_row(db,
                           "SELECT 1 FROM nodes o, nodes n WHERE o.id = $1 AND n.id = $1"
                           " AND EXISTS (SELECT 1" ATTACHMENTS " AND NOT " IS_UNSERVED ")",
                           OF_GROUP(group));
}
