#include "api/rest/nodes.h"

#include <errno.h>
#include <string.h>

#include "api/core/lifecycle.h"
#include "api/core/loss.h"
#include "api/core/node_shares.h"
#include "api/http/reply.h"
#include "api/ops/metering.h"
#include "api/ops/moves.h"

#define SELECT_NODES                                                                               \
    "SELECT name, zone, address, state, version, protocol, reachable, rdma, nbd,"                  \
    " coalesce(trouble, CASE WHEN reachable THEN 'ok' ELSE 'unreachable' END),"                    \
    " (SELECT count(*) FROM volumes WHERE node_id = n.id), nvme, id FROM nodes n"

int nodes_require(struct request *request, const char *node_id)
{
    struct node_place place;

    if (!request->is_cluster)
        return node_require_local(&request->visit, node_id);
    return node_place_load(&request->api->node, request->db, node_id, &place)
               ?: node_require_place(&request->visit, &place);
}

int nodes_find(struct request *request, const char *name, char id[ID_SIZE])
{
    int r = catalog_get_id(request->db, id, "SELECT id FROM nodes WHERE id = $1 OR name = $1",
                           SQL_TEXT(name));

    return r == -ENOENT ? refuse_missing(request, "node", name) : r;
}

int nodes_find_in_query(struct request *request, char id[ID_SIZE])
{
    const char *name = http_query(request->http, "node");
    int r = name || request->is_cluster ? 0 : node_require_local(&request->visit, NULL);

    if (r < 0 || name || !request->is_cluster)
        return r ?: nodes_find(request, name ?: request->visit.status.id, id);
    r = catalog_get_id(request->db, id,
                       "SELECT min(id) FROM nodes WHERE state <> 'retired' HAVING count(*) = 1");
    if (r == -ENOENT)
        return refuse(request, 400, "invalid_request",
                      "The parameter 'node' has to say which node is meant.");
    return r;
}

int nodes_load_listeners(struct sql_db *db, const char *node_id, json_t **listeners)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row, "SELECT rdma, nbd, nvme FROM nodes WHERE id = $1", SQL_TEXT(node_id));

    if (r < 0)
        return r;
    *listeners = json_pack("{so so so}", "rdma", json_loads(sql_text(row, 0), 0, NULL), "nbd",
                           json_loads(sql_text(row, 1), 0, NULL), "nvme",
                           json_loads(sql_text(row, 2), 0, NULL));
    return *listeners ? 0 : -ENOMEM;
}

static int require_ready_cluster(struct request *request)
{
    int r = lineage_read(request->db);

    if (r != LINEAGE_UNCHECKED && r != LINEAGE_CURRENT)
        return node_require_lineage(&request->visit, r);
    r = catalog_has_row(
        request->db,
        "SELECT 1 FROM nodes n JOIN pools p ON p.node_id = n.id WHERE reachable LIMIT 1");
    return r ? MIN(r, 0)
             : refuse(request, 503, "node_unavailable", "No storage node with a pool answers.");
}

static int require_ready_node(struct request *request)
{
    int r = request_commit(request);

    node_look(&request->visit);
    r = r ?: node_require_local(&request->visit, NULL);
    if (r == 0 && json_array_size(request->visit.status.pools) == 0)
        return refuse(request, 503, "node_unavailable", "The storage node has no pool.");
    return r;
}

int nodes_get_readiness(struct request *request)
{
    int r = request_begin(request) ?: node_link_is_cluster(&request->api->node, request->db);

    if (r >= 0)
        r = r ? require_ready_cluster(request) : require_ready_node(request);
    if (r == 0 && !request->db)
        r = request_begin(request);
    if (r == 0 && catalog_lives_on_reserve(request->catalog))
        return refuse(request, 503, "catalog_full", CATALOG_IS_FULL);
    return r < 0 ? r : http_reply(request->http, 200, json_pack("{sb}", "ready", true));
}

static json_t *render_node(struct sql_row *row)
{
    return json_pack("{ss ss? ss? ss? ss ss sI sb so so so ss sI}", "id", sql_text(row, 12), "name",
                     sql_optional_text(row, 0), "zone", sql_optional_text(row, 1), "address",
                     sql_optional_text(row, 2), "state", sql_text(row, 3), "version",
                     sql_text(row, 4), "protocol", sql_int(row, 5), "reachable", sql_bool(row, 6),
                     "rdma", json_loads(sql_text(row, 7), 0, NULL), "nvme",
                     json_loads(sql_text(row, 11), 0, NULL), "nbd",
                     json_loads(sql_text(row, 8), 0, NULL), "health", sql_text(row, 9), "volumes",
                     sql_int(row, 10));
}

int nodes_list(struct request *request)
{
    return reply_page(request, render_node, SELECT_NODES " WHERE id > $1 ORDER BY id LIMIT $2",
                      NULL);
}

int nodes_reply(struct request *request, unsigned status, const char *id)
{
    return reply_row(request, status, render_node, SELECT_NODES " WHERE id = $1", id);
}

int nodes_get(struct request *request)
{
    char id[ID_SIZE];

    return nodes_find(request, request->item, id) ?: nodes_reply(request, 200, id);
}

int nodes_require_free_name(struct request *request, const char *id, const char *name)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM nodes WHERE name = $1 AND id <> $2",
                            SQL_TEXT(name), SQL_TEXT(id));

    return r > 0 ? refuse(request, 409, "name_taken", "Another node has the name '%s'.", name) : r;
}

static int require_in_service(struct request *request, const char *id)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM nodes WHERE id = $1 AND state = 'retired'",
                            SQL_TEXT(id));

    return r > 0 ? refuse(request, 409, "node_retired", "The node has been retired.") : r;
}

/* The catalog may be behind a node that will never be adopted. Its attachments may have ended and
 * its deleted volumes been restored, so the first are ended and the second kept. */
static int give_up_adoption(struct sql_db *db, const char *id)
{
    return sql_run_each(
               db,
               LIST("UPDATE nodes SET unadopted = FALSE WHERE id = $1",
                    "UPDATE volumes SET purge_at = NULL, purge_run_us = NULL WHERE node_id = $1"),
               SQL_TEXT(id))
               ?: catalog_apply(db, lifecycle_delete,
                                "SELECT a.id FROM attachments a JOIN sessions s ON s.id = "
                                "session_id WHERE node_id = $1",
                                SQL_TEXT(id));
}

int nodes_update(struct request *request)
{
    static const char *const states[] = {"active", "cordoned", "draining", NULL};
    static const char *const steps[] = {
        ("UPDATE nodes SET name = coalesce($2, name), state = coalesce($4, state),"
         " zone = CASE WHEN $5 THEN NULL ELSE coalesce($3, zone) END WHERE id = $1"),
        "UPDATE pools SET zone = (SELECT zone FROM nodes WHERE id = $1) WHERE node_id = $1",
        /* So that a drain tries them again. */
        ("UPDATE volumes SET last_failure = NULL"
         " WHERE $4 = 'draining' AND node_id = $1 AND last_failure = '" MOVE_FAILED "'"),
        NULL,
    };
    const char *name = NULL, *zone = NULL;
    unsigned state = ARRAY_COUNT(states) - 1;
    struct json_fields fields;
    char id[ID_SIZE];
    int r = nodes_find(request, request->item, id) ?: http_fields(request->http, &fields);

    if (r != 0)
        return r;
    read_name(&fields, "name", JSON_OPTIONAL, &name);
    read_name(&fields, "zone", JSON_OPTIONAL, &zone);
    json_field_choice(&fields, "state", JSON_OPTIONAL, states, &state);
    r = http_fields_finish(request->http, &fields) ?: require_in_service(request, id);
    r = r ?: nodes_require_free_name(request, id, name);
    r = r
            ?: sql_run_each(request->db, steps, SQL_TEXT(id), SQL_TEXT(name), SQL_TEXT(zone),
                            SQL_TEXT(states[state]), SQL_BOOL(json_field_is_null(&fields, "zone")));
    r = r
            ?: catalog_apply(request->db, give_up_adoption,
                             "SELECT id FROM nodes WHERE id = $1 AND $2 = 'draining' AND unadopted"
                             " AND address IS NOT NULL AND NOT reachable AND trouble IS NULL",
                             SQL_TEXT(id), SQL_TEXT(states[state]));
    return r ?: nodes_reply(request, 200, id);
}

/* A single server's node may only be stopped, unless another has taken its place. */
static int require_replaced(struct request *request, const char *id)
{
    int r = node_require_local(&request->visit, NULL);

    if (r == 0 && strcmp(id, request->visit.status.id) == 0)
        return refuse(request, 409, "in_use",
                      "This is the server's only node. It can be retired once another has taken "
                      "its place, or has joined it.");
    return r;
}

#define HELD "(SELECT count(*) FROM volumes WHERE node_id = $1 AND state <> 'lost'"

static int check_may_retire(struct request *request, const char *id, bool force)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = request->is_cluster ? 0 : require_replaced(request, id);

    r = r
            ?: sql_get(request->db, &row,
                       "SELECT reachable OR trouble IS NOT NULL, " HELD "), " HELD
                       "  AND pool IN (SELECT name FROM pools WHERE node_id = $1 AND shared_id IS "
                       "NOT NULL)),"
                       " reachable AND (EXISTS (SELECT 1 FROM changes WHERE node_id = $1 AND "
                       "leftover > 0)"
                       "  OR EXISTS (SELECT 1 FROM moves WHERE $1 IN (from_node_id, to_node_id)))"
                       " FROM nodes WHERE id = $1",
                       SQL_TEXT(id));
    if (r != 0)
        return r;
    if (sql_bool(row, 0) && sql_int(row, 1))
        return refuse(request, 409, "in_use",
                      "The node answers, and has %s volumes or snapshots. Drain it first.",
                      sql_text(row, 1));
    if (sql_int(row, 2))
        return refuse(request, 409, "in_use",
                      "%s of the node's volumes or snapshots are in Ceph, and wait for another "
                      "node with that pool.",
                      sql_text(row, 2));
    if (sql_int(row, 1) && !force)
        return refuse(
            request, 409, "in_use",
            "The node has %s volumes or snapshots. To give them up for lost, repeat with 'force'.",
            sql_text(row, 1));
    if (sql_bool(row, 3))
        return refuse(request, 409, "operation_in_progress",
                      "The node is busy with a move, or is removing what has moved. Repeat the "
                      "request later.");
    return 0;
}

/* Its volumes stay, as lost, until their tenants delete them. */
static int retire(struct sql_db *db, const char *id)
{
    static const char *const steps[] = {
        ("UPDATE nodes SET state = 'retired', name = NULL, reachable = FALSE, trouble = NULL,"
         " unadopted = FALSE, is_database_full = FALSE WHERE id = $1"),
        "DELETE FROM pools WHERE node_id = $1",
        "DELETE FROM reservations WHERE node_id = $1",
        "DELETE FROM ailing_volumes WHERE node_id = $1",
        "DELETE FROM holders WHERE node_id = $1",
        "DELETE FROM shares WHERE node_id = $1",
        NULL,
    };

    int r = loss_declare(db, id, NULL) ?: shares_reconsider_node(db, id);
    return r ?: sql_run_each(db, steps, SQL_TEXT(id));
}

/* What it has counted for billing is saved while it still answers. */
static int collect_last_counts(struct request *request, const char *id)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM nodes WHERE id = $1 AND reachable",
                            SQL_TEXT(id));

    if (r <= 0)
        return r;
    r = request_end(request, 0) ?: metering_collect_all(&request->visit, id);
    return r ?: request_begin(request);
}

int nodes_retire(struct request *request)
{
    char id[ID_SIZE];
    bool force;

    int r = read_flag(request, "force", &force) ?: nodes_find(request, request->item, id);
    r = r ?: check_may_retire(request, id, force) ?: collect_last_counts(request, id);
    r = r ?: check_may_retire(request, id, force) ?: retire(request->db, id);
    return r ?: reply_done(request);
}
