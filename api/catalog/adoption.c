/* The statements of an adoption. $1 is the node, $2 the new count of restores, $3 the node's
 * generation, and $4 the run time. They read the messages that messages.c has made. */
#include "api/catalog/run_time.h"
#include "api/recovery/adopt.h"
#include "api/recovery/node_inventory.h"

// clang-format off
#define FIELD(name) "(message ->> '" name "')"
#define ABOUT(name) "(message -> 'about' ->> '" name "')"
#define NUMBER(text) "CAST(" text " AS BIGINT)"
#define QUOTA(key) NUMBER("message -> 'quota' ->> '" key "'")
#define QOS "coalesce(" FIELD("qos") ", '{}')"
#define POLICY "(SELECT p.id FROM qos_policies p WHERE p.id = " FIELD("policy") ")"
#define IS_ON_NODE "id IN (SELECT id FROM node_objects)"
#define UNIQUE_NAME "substr(name, 1, 100) || '-' || substr(id, 5)"

/* Of two objects with one name, the one that has had it last keeps it. */
#define FREE_NAMES(table, kind, scope)                                                             \
    ("UPDATE " table " SET name = " UNIQUE_NAME " WHERE EXISTS (SELECT 1 FROM node_objects o"      \
     " WHERE o.kind = " kind " AND o.scope = " scope " AND o.name = " table ".name"                \
     " AND o.id <> " table ".id)")

/* Two statements, for rows of a rank, a node, an ID, `deleted` and `leftover`. */
#define RECORD_CHANGES(rows)                                                                       \
    ("INSERT INTO changes (generation, node_id, object_id, deleted, leftover)"                     \
     " SELECT (SELECT generation FROM catalog) + row_number() OVER (ORDER BY rank, id), node_id,"  \
     " id, deleted, leftover FROM (" rows ") AS unconfirmed WHERE TRUE"                            \
     " ON CONFLICT (object_id, node_id) DO UPDATE SET generation = excluded.generation,"           \
     " deleted = excluded.deleted, leftover = excluded.leftover WHERE changes.leftover = 0"),      \
    ("UPDATE catalog SET generation = (SELECT max(generation) FROM changes)"                       \
     " WHERE generation < (SELECT max(generation) FROM changes)")

#define TERM "coalesce(" NUMBER(FIELD("term")) ", 0)"
#define IS_LOST "(" FIELD("lost") " IS NOT NULL)"
#define IS_OUTRANKED "v.node_id <> $1 AND v.term > " TERM
/* What a node that awaits its adoption has is not known yet. */
#define TAKEN_FROM_OTHERS                                                                          \
    "SELECT id, node_id FROM node_objects JOIN volumes v USING (id) WHERE node_id <> $1"           \
    " AND v.term <= " TERM " AND node_id IN (SELECT id FROM nodes WHERE NOT unadopted)"
#define RELEASED "(SELECT object_id FROM changes WHERE leftover > 0)"

/* Settings that the catalog has decided and the node has never heard of stay as they are. */
static const char *const set_aside[] = {
    ("DELETE FROM node_objects WHERE kind IN ('ten', 'qos', 'pol')"
     " AND generation < (SELECT generation FROM changes"
     "  WHERE object_id = node_objects.id AND node_id = $1)"
     " AND (SELECT restores FROM catalog) = $2 - 1"),
    /* Nor does a node that had fallen behind overrule one that has been adopted before it. */
    ("DELETE FROM node_objects WHERE generation < (SELECT max(generation) FROM holders"
     " WHERE object_id = node_objects.id AND node_id <> $1)"),
    ("DELETE FROM changes WHERE node_id = $1 AND (leftover = 0"
     " OR generation < (SELECT o.generation FROM node_objects o WHERE o.id = object_id))"),
    ("UPDATE catalog SET restores = $2,"
     " generation = CASE WHEN generation < $3 THEN $3 ELSE generation END"),

    /* Of two nodes with one volume, the one that has had it last keeps it, and the other lets go. */
    RECORD_CHANGES(
        "SELECT 0 AS rank, $1 AS node_id, " FIELD("session") " AS id, TRUE AS deleted, 1 AS leftover"
        " FROM node_objects JOIN volumes v ON v.id = " FIELD("volume") " WHERE " IS_OUTRANKED
        " UNION SELECT 1, $1, id, TRUE, 1 FROM node_objects JOIN volumes v USING (id) WHERE " IS_OUTRANKED
        " UNION SELECT 0, node_id, session_id, TRUE, 1 FROM attachments"
        "  JOIN (" TAKEN_FROM_OTHERS ") AS taken ON taken.id = volume_id"
        " UNION SELECT 1, node_id, id, TRUE, 1 FROM (" TAKEN_FROM_OTHERS ") AS taken"),
    ("DELETE FROM node_objects WHERE coalesce(" FIELD("session") ", id) IN"
     " (SELECT object_id FROM changes WHERE node_id = $1)"),
    ("DELETE FROM changes WHERE leftover = 0"
     " AND object_id IN (SELECT id FROM attachments WHERE session_id IN " RELEASED ")"),
    ("DELETE FROM attachments WHERE session_id IN " RELEASED),
    ("DELETE FROM sessions WHERE id IN " RELEASED),
    ("DELETE FROM changes WHERE leftover = 0 AND object_id IN ("
     " SELECT id FROM attachments WHERE volume_id IN (SELECT id FROM node_objects)"
     " UNION ALL SELECT id FROM node_objects WHERE kind IN ('vol', 'snp'))"),
    "DELETE FROM attachments WHERE volume_id IN (SELECT id FROM node_objects)",
    ("UPDATE volumes SET node_id = $1 WHERE " IS_ON_NODE),
    ("UPDATE node_objects SET name = " UNIQUE_NAME " WHERE kind <> 'att' AND EXISTS ("
     " SELECT 1 FROM node_objects o WHERE o.kind = node_objects.kind"
     " AND o.scope = node_objects.scope AND o.name = node_objects.name"
     " AND o.generation > node_objects.generation)"),

    "DELETE FROM attachments WHERE session_id IN (SELECT id FROM sessions WHERE node_id = $1)",
    "DELETE FROM sessions WHERE node_id = $1",
    ("UPDATE volumes SET last_failure = 'node_failed',"
     " size_bytes = (SELECT size_bytes FROM growths WHERE id = volumes.id) WHERE node_id = $1"
     " AND id IN (SELECT id FROM growths) AND size_bytes > coalesce(" FILE_SIZE_OF("volumes") ", 0)"),
    "DELETE FROM growths WHERE id IN (SELECT id FROM volumes WHERE node_id = $1)",
    "UPDATE volumes SET fill_from = NULL, percent = NULL WHERE node_id = $1",
    /* One without a record has been deleted since, unless the node has lost its records. Then it is
     * told of no lost ones again, and a pool that it cannot read may have any. */
    ("DELETE FROM volumes WHERE node_id = $1 AND (" IS_ON_NODE " OR (" FILE_SIZE_OF("volumes") " IS NULL"
     " AND state <> 'lost' AND NOT ($3 = 0 AND " FILE_IS_UNKNOWN ")))"),
    NULL,
};

#define TENANT_COLUMNS                                                                             \
    "name, qos, policy_id, state, labels, requests_per_second, keep_deleted_seconds,"     \
    " quota_capacity_bytes, quota_volumes, quota_snapshots, quota_sessions, quota_queue_pairs,"    \
    " quota_memory_regions, quota_pinned_bytes"
#define TENANT_VALUES                                                                              \
    "o.name, " QOS ", " POLICY ", " ABOUT("state") ", " ABOUT("labels") ", "                   \
    NUMBER(ABOUT("requests_per_second")) ", " NUMBER(ABOUT("keep_deleted_seconds")) ", "           \
    QUOTA("capacity_bytes") ", " QUOTA("volumes") ", " QUOTA("snapshots") ", "                     \
    QUOTA("sessions") ", " QUOTA("queue_pairs") ", " QUOTA("memory_regions") ", "                  \
    QUOTA("pinned_bytes")

/* The catalog's own are never removed, since the node may only have forgotten them. */
static const char *const adopt_settings[] = {
    FREE_NAMES("qos_policies", "'qos'", "''"),
    ("INSERT INTO qos_policies (id, name, qos, created_at)"
     " SELECT id, name, " QOS ", " NUMBER(ABOUT("created_at")) " FROM node_objects"
     " WHERE kind = 'qos' ON CONFLICT (id) DO UPDATE SET name = excluded.name, qos = excluded.qos"),

    ("DELETE FROM pool_capacities WHERE node_id = $1"
     " AND name IN (SELECT " FIELD("name") " FROM node_objects WHERE kind = 'pol')"),
    ("INSERT INTO pool_capacities (id, node_id, name, capacity, overcommit_percent)"
     " SELECT id, $1, " FIELD("name") ", " FIELD("capacity") ", " NUMBER(ABOUT("overcommit_percent"))
     " FROM node_objects WHERE kind = 'pol' ORDER BY generation DESC ON CONFLICT DO NOTHING"),

    FREE_NAMES("tenants", "'ten'", "''"),
    ("UPDATE tenants SET (" TENANT_COLUMNS ") ="
     " (SELECT " TENANT_VALUES " FROM node_objects o WHERE o.id = tenants.id) WHERE " IS_ON_NODE),
    ("INSERT INTO tenants (id, created_at, " TENANT_COLUMNS ")"
     " SELECT id, " NUMBER(ABOUT("created_at")) ", " TENANT_VALUES " FROM node_objects o"
     " WHERE kind = 'ten' AND id NOT IN (SELECT id FROM tenants)"),
    ("INSERT INTO holders (object_id, node_id, generation) SELECT id, $1, generation FROM node_objects"
     " WHERE kind IN ('ten', 'qos') ON CONFLICT (object_id, node_id) DO UPDATE SET generation = excluded.generation"),
    NULL,
};

static const char *const adopt_volumes[] = {
    /* What is left has data, of which the node has no record. One that was deleted may have been
     * restored since, so only a person may purge it. */
    ("UPDATE volumes SET last_failure = 'node_failed' WHERE node_id = $1 AND state = 'rolling_back'"),
    /* A file that is longer has grown since. One that is shorter is damaged, as the node will find. */
    ("UPDATE volumes SET size_bytes = " FILE_SIZE_OF("volumes")
     " WHERE node_id = $1 AND size_bytes < " FILE_SIZE_OF("volumes")),
    ("UPDATE volumes SET purge_at = NULL, purge_run_us = NULL,"
     " state = CASE WHEN state IN ('deleted', 'deleting', 'lost') THEN state ELSE 'available' END"
     " WHERE node_id = $1"),
    FREE_NAMES("volumes", "substr(volumes.id, 1, 3)", "volumes.tenant_id"),

    ("INSERT INTO volumes (id, kind, tenant_id, name, node_id, pool, size_bytes, thick, state,"
     " created_at, qos, policy_id, labels, source_id, revision, deleted_name, deleted_at, purge_at,"
     " purge_run_us, is_charged, block_bytes, term)"
     " SELECT id, CASE kind WHEN 'vol' THEN 'volume' ELSE 'snapshot' END, scope, name, $1, "
     FIELD("pool") ", " NUMBER(FIELD("size_bytes")) ", CAST(message -> 'thick' AS TEXT) = 'true',"
     " CASE WHEN " IS_LOST " THEN 'lost' WHEN name IS NULL THEN 'deleted' ELSE 'available' END, "
     NUMBER(ABOUT("created_at")) ", "
     QOS ", " POLICY ", " ABOUT("labels") ", " ABOUT("source_id") ", " NUMBER(FIELD("revision")) ", "
     ABOUT("deleted_name") ", " NUMBER(ABOUT("deleted_at")) ", " NUMBER(ABOUT("purge_at")) ", "
     /* Only the wall clock could tell how much of its time a deleted one has had, so it starts anew. */
     "$4 + 1000000 * (" NUMBER(ABOUT("purge_at")) " - " NUMBER(ABOUT("deleted_at")) "),"
     " NOT " IS_LOST ", "
     NUMBER(FIELD("block_bytes")) ", " TERM
     " FROM node_objects WHERE kind IN ('vol', 'snp')"),
    ("INSERT INTO holders (object_id, node_id) SELECT DISTINCT tenant_id, $1 FROM volumes WHERE node_id = $1"
     " ON CONFLICT DO NOTHING"),
    NULL,
};

static const char *const adopt_attachments[] = {
    ("INSERT INTO hosts (id, name, registered, created_at)"
     " SELECT " ABOUT("host_id") ", " ABOUT("host") ", TRUE, " NUMBER(ABOUT("created_at"))
     " FROM node_objects WHERE kind = 'ses' AND " ABOUT("host") " IS NOT NULL"
     " ON CONFLICT DO NOTHING"),

    /* The node has forgotten the device IDs of attachments that have gone, and a stale device may
     * still have one. Each took a generation, so none is above the node's. */
    ("INSERT INTO sessions (id, tenant_id, host_id, node_id, shared_pool, protocol, dedicated, state,"
     " last_device_id, created_at) SELECT id, " FIELD("tenant") ","
     " (SELECT h.id FROM hosts h WHERE h.name = " ABOUT("host") "), $1, " ABOUT("shared_pool") ", " ABOUT("protocol") ", "
     NUMBER(ABOUT("dedicated")) " = 1, CASE WHEN id IN (SELECT " FIELD("session")
     "  FROM node_objects WHERE kind = 'att') THEN 'active' ELSE 'ending' END,"
     " CASE WHEN $3 < 4294967295 THEN $3 ELSE 4294967295 END, " NUMBER(ABOUT("created_at"))
     " FROM node_objects WHERE kind = 'ses' AND " FIELD("tenant") " IN (SELECT id FROM tenants)"),

    ("INSERT INTO attachments (id, volume_id, host_id, name, session_id, device_id, protocol, mode,"
     " state, created_at) SELECT o.id, " FIELD("volume") ", s.host_id, o.name, s.id, "
     NUMBER(FIELD("device_id")) ", s.protocol, " FIELD("mode") ", 'attached', "
     NUMBER(ABOUT("created_at")) " FROM node_objects o JOIN sessions s ON s.id = " FIELD("session")
     " WHERE o.kind = 'att'"),

    "UPDATE hosts SET registered = TRUE WHERE id IN (SELECT host_id FROM sessions)",
    ("INSERT INTO host_tenants (host_id, tenant_id) SELECT host_id, tenant_id FROM sessions"
     " WHERE host_id IS NOT NULL AND state = 'active' ON CONFLICT DO NOTHING"),
    ("UPDATE host_tenants SET nvme_access = " FIELD("nvme_access")
     " FROM node_objects o JOIN sessions s ON s.id = o.id WHERE " FIELD("nvme_host") " IS NOT NULL"
     " AND s.host_id = host_tenants.host_id AND s.tenant_id = host_tenants.tenant_id"),
    NULL,
};

#define UNKNOWN(table, rank, deleted)                                                              \
    "SELECT " rank " AS rank, node_id, id, " deleted " AS deleted, 0 AS leftover FROM " table      \
    " WHERE node_id = $1 AND NOT " IS_ON_NODE

static const char *const resume[] = {
    ("UPDATE nodes SET unadopted = FALSE, unchecked_at = NULL, reachable = TRUE, trouble = NULL"
     " WHERE id = $1"),
    RECORD_CHANGES(
        UNKNOWN("(SELECT object_id AS id, node_id FROM holders) AS held", "1", "FALSE") " UNION ALL "
        UNKNOWN("pool_capacities", "1", "FALSE") " UNION ALL "
        UNKNOWN("volumes", "3", "state = 'deleting'") " AND state <> 'lost' UNION ALL"
        " SELECT 0, $1, id, TRUE, 0 FROM sessions WHERE node_id = $1 AND state = 'ending'"),
    NULL,
};
// clang-format on

int adoption_apply(struct sql_db *db, const char *node_id, uint64_t restores, uint64_t generation)
{
    static const char *const *const parts[] = {set_aside, adopt_settings, adopt_volumes,
                                               adopt_attachments, resume};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(parts); i++)
        r = sql_run_each(db, parts[i], SQL_TEXT(node_id), SQL_INT(restores), SQL_INT(generation),
                         SQL_INT(run_time_us()));
    return r;
}
