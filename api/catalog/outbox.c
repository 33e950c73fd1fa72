#include "api/catalog/outbox.h"

#include "api/catalog/header.h"
#include "model/kind.h"

#define SELECT_CHANGES                                                                             \
    "SELECT object_id, node_id, generation, deleted, leftover, db_session FROM changes"

static int add(struct sql_db *db, const char *node_id, const char *object_id, bool deleted,
               enum tombstone_scope scope)
{
    int r = header_next_generation(db);

    if (r < 0)
        return r;
    return sql_run(
        db,
        "INSERT INTO changes (generation, node_id, object_id, deleted, db_session, leftover)"
        " VALUES ((SELECT generation FROM catalog), $1, $2, $3, $4, $5)"
        " ON CONFLICT (object_id, node_id) DO UPDATE"
        " SET generation = excluded.generation, deleted = $3, db_session = $4, leftover = $5",
        SQL_TEXT(node_id), SQL_TEXT(object_id), SQL_BOOL(deleted), SQL_INT(db->session),
        SQL_INT(scope));
}

int outbox_add(struct sql_db *db, const char *node_id, const char *object_id)
{
    return add(db, node_id, object_id, false, REMOVES_OBJECT);
}

int outbox_add_tombstone(struct sql_db *db, const char *node_id, const char *object_id,
                         enum tombstone_scope scope)
{
    return add(db, node_id, object_id, true, scope);
}

int outbox_withdraw(struct sql_db *db, const char *node_id, const char *object_id)
{
    return sql_run(db, "DELETE FROM changes WHERE object_id = $1 AND node_id = $2",
                   SQL_TEXT(object_id), SQL_TEXT(node_id));
}

int outbox_withdraw_all(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "DELETE FROM changes WHERE node_id = $1", SQL_TEXT(node_id));
}

int outbox_remove(struct sql_db *db, const struct change *change)
{
    return sql_run(db, "DELETE FROM changes WHERE generation = $1", SQL_INT(change->generation))
               ?: sql_changes(db);
}

static int load(struct sql_db *db, struct change *change, const char *sql,
                const struct sql_value *values)
{
    uint64_t scope = 0, session = 0;
    int r = sql_select_values(db,
                              SQL_TARGETS(INTO(change->object_id), INTO(change->node_id),
                                          INTO(change->generation), INTO(change->deleted),
                                          INTO(scope), INTO(session)),
                              sql, values);

    if (r == 0) {
        change->scope = scope;
        change->db_session = session;
    }
    return r;
}

int outbox_find(struct sql_db *db, const char *node_id, const char *object_id,
                struct change *change)
{
    return load(db, change,
                node_id ? SELECT_CHANGES " WHERE object_id = $1 AND node_id = $2"
                        : SELECT_CHANGES " WHERE object_id = $1 AND leftover = 0",
                SQL_VALUES(SQL_TEXT(object_id), SQL_TEXT(node_id)));
}

#define NEXT_CHANGE "generation > $1 AND generation <= $2 ORDER BY generation LIMIT 1"

int outbox_find_next(struct sql_db *db, const char *node_id, uint64_t after, uint64_t until,
                     struct change *change)
{
    return load(db, change,
                node_id ? SELECT_CHANGES " WHERE node_id = $3 AND " NEXT_CHANGE
                        : SELECT_CHANGES " WHERE " NEXT_CHANGE,
                SQL_VALUES(SQL_INT(after), SQL_INT(until), SQL_TEXT(node_id)));
}

int outbox_list_of_quiet_tenants(struct sql_db *db, const char *node_id, uint64_t after,
                                 uint64_t until, unsigned most_each, json_t **object_ids)
{
    return catalog_get_ids(
        db, object_ids,
        "SELECT object_id FROM (SELECT object_id, generation, count(*) OVER (PARTITION BY coalesce("
        "  (SELECT tenant_id FROM volumes WHERE id = object_id),"
        "  (SELECT tenant_id FROM sessions WHERE id = coalesce("
        "   (SELECT session_id FROM attachments WHERE id = object_id), object_id)), object_id))"
        "  AS of_tenant FROM changes WHERE node_id = $1 AND generation > $2 AND generation <= $3)"
        " AS counted WHERE of_tenant <= $4 ORDER BY random() LIMIT $4",
        SQL_TEXT(node_id), SQL_INT(after), SQL_INT(until), SQL_INT(most_each));
}

// clang-format off
/* The node needs a volume's tenant only so that a restored catalog can adopt the volume. */
#define NEEDS_OF_VOLUME                                                                            \
    "SELECT fill_from FROM volumes WHERE id = $1"                                                  \
    " UNION ALL SELECT policy_id FROM volumes WHERE id = $1 AND state <> 'deleting'"               \
    " UNION ALL SELECT tenant_id FROM volumes WHERE id = $1"                                       \
    " AND (state = 'creating' OR (term > 0 AND state <> 'deleting'))"

/* Each selects what the node needs before the object $1. */
static const char *const needs[KIND_COUNT] = {
    [KIND_VOLUME] = NEEDS_OF_VOLUME,
    [KIND_SNAPSHOT] = NEEDS_OF_VOLUME,
    /* After a failover, a detach fences the host only once the new node has taken the volume. */
    [KIND_ATTACHMENT] =
        ("SELECT session_id FROM attachments WHERE id = $1 AND state <> 'detaching'"
         " UNION ALL SELECT v.id FROM attachments a JOIN volumes v ON v.id = a.volume_id"
         " WHERE a.id = $1 AND (v.term > 0 OR (a.state = 'attaching' AND v.state = 'available'))"),
    [KIND_SESSION] = ("SELECT s.tenant_id FROM sessions s JOIN shares USING (tenant_id, node_id)"
                      " WHERE id = $1 AND state = 'starting' AND share IS NOT NULL"),
    [KIND_TENANT] = "SELECT policy_id FROM tenants WHERE id = $1",
};

/* A node that answers, and reaches the pool, gives up a volume before the next node takes it. It
 * ends its sessions before that. */
static int find_release(struct sql_db *db, const struct change *change, struct change *first)
{
    return load(db, first,
                change->scope == REMOVES_OBJECT
                    ? SELECT_CHANGES " JOIN nodes n ON n.id = node_id WHERE object_id = $1"
                      " AND leftover = $3 AND reachable AND EXISTS (SELECT 1 FROM pools p"
                      "  WHERE p.node_id = n.id AND health = 'ok'"
                      "  AND p.name = (SELECT pool FROM volumes WHERE id = $1)) LIMIT 1"
                    : SELECT_CHANGES " WHERE node_id = $2 AND leftover > 0"
                      " AND " ID_STARTS_WITH("object_id", "ses") " LIMIT 1",
                SQL_VALUES(SQL_TEXT(change->object_id), SQL_TEXT(change->node_id),
                           SQL_INT(REMOVES_RECORD)));
}
// clang-format on

int outbox_find_prerequisite(struct sql_db *db, const struct change *change, struct change *first)
{
    enum object_kind kind = kind_of(change->object_id);
    json_auto_t *ids = NULL;
    int r = kind_is_volume_or_snapshot(kind) ? find_release(db, change, first) : -ENOENT;

    if (r != -ENOENT || change->scope != REMOVES_OBJECT || !needs[kind])
        return r;
    r = catalog_get_ids(db, &ids, needs[kind], SQL_TEXT(change->object_id));
    for_each_id (id, ids) {
        int found = r ?: *id ? outbox_find(db, change->node_id, id, first) : -ENOENT;

        if (found != -ENOENT && (found < 0 || !first->deleted))
            return found;
    }
    *first = (struct change){0};
    return r ?: -ENOENT;
}

int outbox_horizon(struct sql_db *db, const char *node_id, uint64_t *generation)
{
    return sql_get_count(db, generation, "SELECT min(generation) FROM changes WHERE node_id = $1",
                         SQL_TEXT(node_id));
}

int outbox_count(struct sql_db *db, uint64_t *count)
{
    return sql_get_count(db, count, "SELECT count(*) FROM changes");
}

int outbox_list_nodes_of(struct sql_db *db, const char *object_id, bool are_reachable, json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT node_id FROM changes JOIN nodes n ON n.id = node_id"
                           " WHERE object_id = $1 AND reachable = $2 ORDER BY generation",
                           SQL_TEXT(object_id), SQL_BOOL(are_reachable));
}

int outbox_list_nodes(struct sql_db *db, bool is_cluster, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT id FROM nodes n WHERE (reachable OR state = 'retired' OR NOT $1)"
        " AND EXISTS (SELECT 1 FROM changes WHERE node_id = n.id) ORDER BY random()",
        SQL_BOOL(is_cluster));
}

int outbox_has_removals(struct sql_db *db, const char *node_id)
{
    return catalog_has_row(db, "SELECT 1 WHERE NOT " NODE_IS_TIDY("$1"), SQL_TEXT(node_id));
}

// clang-format off
int outbox_drop_superseded(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption, LIST(
        "DELETE FROM changes WHERE node_id = $1 AND (leftover = 0"
        " OR generation < (SELECT o.generation FROM node_objects o WHERE o.id = object_id))"));
}

/* `rows` has the columns `rank`, by which they are ordered, `node_id`, `id`, `deleted` and
 * `leftover`. */
#define ADD_CHANGES(rows)                                                                          \
    "INSERT INTO changes (generation, node_id, object_id, deleted, leftover)"                      \
    " SELECT (SELECT generation FROM catalog) + row_number() OVER (ORDER BY rank, id), node_id,"   \
    " id, deleted, leftover FROM (" rows ") AS unconfirmed WHERE TRUE"                             \
    " ON CONFLICT (object_id, node_id) DO UPDATE SET generation = excluded.generation,"            \
    " deleted = excluded.deleted, leftover = excluded.leftover WHERE changes.leftover = 0"

#define IS_OUTRANKED "v.node_id <> $1 AND v.term > " MESSAGE_TERM

/* What a node that awaits its own adoption has is not known yet. */
#define TAKEN_FROM_OTHERS                                                                          \
    "SELECT id, node_id FROM node_objects JOIN volumes v USING (id) WHERE node_id <> $1"           \
    " AND v.term <= " MESSAGE_TERM " AND node_id IN (SELECT id FROM nodes WHERE NOT unadopted)"

/* Of two nodes with one volume, the node that has had it last keeps it. The other lets go of the
 * volume, and of the sessions that it was attached in. */
int outbox_release_duplicates(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption, LIST(ADD_CHANGES(
        "SELECT 0 AS rank, $1 AS node_id, " MESSAGE("session") " AS id, TRUE AS deleted,"
        "  1 AS leftover FROM node_objects JOIN volumes v ON v.id = " MESSAGE("volume")
        "  WHERE " IS_OUTRANKED
        " UNION SELECT 1, $1, id, TRUE, 1 FROM node_objects JOIN volumes v USING (id)"
        "  WHERE " IS_OUTRANKED
        " UNION SELECT 0, node_id, session_id, TRUE, 1 FROM attachments"
        "  JOIN (" TAKEN_FROM_OTHERS ") AS taken ON taken.id = volume_id"
        " UNION SELECT 1, node_id, id, TRUE, 1 FROM (" TAKEN_FROM_OTHERS ") AS taken")))
        ?: header_catch_up_with_outbox(db);
}

int outbox_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption, LIST(
        "DELETE FROM changes WHERE leftover = 0 AND object_id IN ("
        " SELECT id FROM attachments WHERE session_id IN " RELEASED
        " UNION ALL SELECT id FROM attachments WHERE volume_id IN (SELECT id FROM node_objects)"
        " UNION ALL SELECT id FROM node_objects WHERE kind IN ('vol', 'snp'))"));
}

#define UNKNOWN(table, rank, deleted)                                                              \
    "SELECT " rank " AS rank, node_id, id, " deleted " AS deleted, 0 AS leftover FROM " table      \
    " WHERE node_id = $1 AND NOT " IS_ON_NODE

/* Has the node told of all that the catalog has for it and that it lacks. */
int outbox_add_unknown(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption, LIST(ADD_CHANGES(
        UNKNOWN("(SELECT object_id AS id, node_id FROM subscriptions) AS held", "1", "FALSE")
        " UNION ALL " UNKNOWN("pool_capacities", "1", "FALSE")
        " UNION ALL " UNKNOWN("volumes", "3", "state = 'deleting'") " AND state <> 'lost'"
        " UNION ALL SELECT 0, $1, id, TRUE, 0 FROM sessions"
        "  WHERE node_id = $1 AND state = 'ending'")))
        ?: header_catch_up_with_outbox(db);
}
// clang-format on
