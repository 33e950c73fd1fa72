#include "api/handover.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/admission.h"
#include "api/changes.h"
#include "api/charges.h"
#include "api/holders.h"

#include "api/nodes.h"
#include "api/reconciler.h"
#include "api/sessions.h"
#include "api/shares.h"
#include "common/log.h"

enum {
    RETRY_MS = 1000
};

/* A node must have let go of all that has left it before anything comes back. */
#define IS_TIDY(node_id)                                                                           \
    "NOT EXISTS (SELECT 1 FROM changes WHERE node_id = " node_id " AND leftover > 0)"

struct handover {
    struct request *request; /* whose tenant's volumes they are */
    const char *from_id;
    char to_id[ID_SIZE], pool[NODE_TEXT_MAX_BYTES + 1];
};

static int record_arrival(const struct handover *handover, const char *id, bool is_ending)
{
    return (is_ending ? change_record_tombstone : change_record)(handover->request->db,
                                                                 handover->to_id, id);
}

/* Even one that is being detached: its fence now needs the new node to have taken the volume. */
static int hand_over_attachment(const struct handover *handover, const char *id)
{
    struct request *request = handover->request;
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct attachment attachment = {0};
    uint64_t device_id = 0;
    int r = sql_get(request->db, &row,
                    "SELECT a.host_id, a.protocol, dedicated, a.state = 'detaching'"
                    " FROM attachments a JOIN sessions s ON s.id = session_id WHERE a.id = $1",
                    SQL_TEXT(id));

    if (r < 0)
        return r;
    sql_copy_text(row, 0, request->host_id, ID_SIZE);
    attachment.protocol = protocol_named(sql_text(row, 1));
    memcpy(attachment.node_id, handover->to_id, ID_SIZE);
    bool dedicated = sql_bool(row, 2), is_ending = sql_bool(row, 3);
    sql_finish(&row);
    r = sessions_join(request, &attachment, dedicated, &device_id);
    if (r < 0 && request->http->problem.status) /* that session is full */
        r = sessions_join(request, &attachment, true, &device_id);
    request->http->problem = (struct problem){0};
    r = r
            ?: sql_run(request->db,
                       "UPDATE attachments SET session_id = $2, device_id = $3 WHERE id = $1",
                       SQL_TEXT(id), SQL_TEXT(attachment.session_id), SQL_INT(device_id));
    r = r ?: change_drop(request->db, handover->from_id, id);
    return r ?: record_arrival(handover, id, is_ending);
}

static int hand_over_volume(const struct handover *handover, const char *id)
{
    struct request *request = handover->request;
    struct sql_db *db = request->db;
    json_auto_t *attachments = NULL;
    int is_ending = catalog_has_row(
        db, "SELECT 1 FROM volumes WHERE id = $1 AND state = 'deleting'", SQL_TEXT(id));
    int r = MIN(is_ending, 0);

    r = r
            ?: sql_run(db,
                       "UPDATE moves SET from_node_id = $2 WHERE volume_id = $1 AND NOT is_copied",
                       SQL_TEXT(id), SQL_TEXT(handover->to_id));
    r = r ?: change_record_leftover(db, handover->from_id, id, LEFTOVER_RECORD);
    r = r ?: charges_relocate(db, id, handover->to_id, handover->pool);
    r = r ?: holders_follow_volume(db, id) ?: record_arrival(handover, id, is_ending);
    r = r
            ?: catalog_get_ids(db, &attachments, "SELECT id FROM attachments WHERE volume_id = $1",
                               SQL_TEXT(id));
    snprintf(request->volume_id, ID_SIZE, "%s", id);
    for_each_id (attachment_id, attachments)
        r = r ?: hand_over_attachment(handover, attachment_id);
    return r;
}

static int hand_over_all(const struct handover *handover, const json_t *ids)
{
    int r = 0;

    for_each_id (id, ids)
        r = r ?: hand_over_volume(handover, id);
    return r ?: admission_recount(handover->request->db, handover->request->tenant_id);
}

#define FAMILY                                                                                     \
    "SELECT id FROM volumes WHERE node_id = $2 AND pool = $3 AND (id = $1 OR (kind = 'snapshot' "  \
    "AND source_id = $1))"

int handover_volume(struct request *request, const struct stored *volume, const char *to_id)
{
    const struct sql_value *values = SQL_VALUES(SQL_TEXT(volume->id), SQL_TEXT(volume->node_id),
                                                SQL_TEXT(volume->pool), SQL_TEXT(to_id));
    struct request inner = *request;
    struct handover handover = {&inner, .from_id = volume->node_id};
    json_auto_t *ids = NULL;
    int r = catalog_has_row_values(
        request->db,
        "SELECT 1 WHERE NOT " IS_TIDY(
            "$4") " OR EXISTS (SELECT 1 FROM volumes WHERE fill_from IN (" FAMILY "))",
        values);

    if (r > 0)
        return refuse(request, 409, "operation_in_progress",
                      "One of its snapshots is being cloned, or the node is still tidying up after "
                      "a move. Repeat the request later.");
    snprintf(handover.to_id, ID_SIZE, "%s", to_id);
    snprintf(handover.pool, sizeof(handover.pool), "%s", volume->pool);
    r = r ?: catalog_get_ids_values(request->db, &ids, FAMILY, values);
    return r ?: hand_over_all(&handover, ids);
}

static int remove_session(struct sql_db *db, const char *id)
{
    return shares_leave(db, id) ?: sql_run(db, "DELETE FROM sessions WHERE id = $1", SQL_TEXT(id));
}

/* What is attached goes first, since somebody waits for it. */
static int hand_over_tenant(const struct handover *handover)
{
    struct sql_db *db = handover->request->db;
    const struct sql_value *values =
        SQL_VALUES(SQL_TEXT(handover->from_id), SQL_TEXT(handover->pool),
                   SQL_TEXT(handover->request->tenant_id));
    static const char old_sessions[] =
        "SELECT id FROM sessions WHERE node_id = $1 AND shared_pool = $2 AND tenant_id = $3";
    json_auto_t *sessions = NULL, *volumes = NULL;
    int r =
        catalog_get_ids_values(db, &sessions, old_sessions, values)
            ?: catalog_get_ids_values(
                   db, &volumes,
                   "SELECT id FROM volumes v WHERE node_id = $1 AND pool = $2 AND tenant_id = $3"
                   " ORDER BY NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)",
                   values);

    for_each_id (id, sessions)
        r = r ?: change_record_leftover(db, handover->from_id, id, LEFTOVER_RECORD);
    r = r ?: hand_over_all(handover, volumes);
    r = r ?: catalog_apply_values(db, remove_session, old_sessions, values);
    r = r ?: shares_reconsider(db, handover->request->tenant_id);
    return r ?: audit_record_own(db, "handover", handover->request->tenant_id, NULL);
}

/* Fills in the next tenant and pool that have somewhere to go, in their zone if they can. Returns 1
 * if the old node answers. */
static int find_next(struct handover *handover)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        handover->request->db, &row,
        "SELECT tenant_id, pool, target, reachable FROM (SELECT p.name AS pool, reachable, (SELECT "
        "q.node_id FROM pools q"
        "   JOIN nodes n ON n.id = q.node_id WHERE q.name = p.name AND q.shared_id = p.shared_id"
        "   AND q.node_id <> $1 AND q.health = 'ok' AND " NODE_TAKES_VOLUMES " AND " IS_TIDY(
            "n.id") "   ORDER BY (SELECT coalesce(zone, '') FROM nodes WHERE id = $1) <> "
                    "coalesce(q.zone, ''), q.headroom DESC LIMIT 1) AS target"
                    "  FROM pools p JOIN nodes n ON n.id = p.node_id WHERE p.node_id = $1 "
                    "AND " HANDOVER_IS_DUE " ) AS movable JOIN (SELECT DISTINCT pool, tenant_id "
                    "FROM volumes WHERE node_id = $1) AS users USING (pool)"
                    " WHERE target IS NOT NULL ORDER BY NOT EXISTS (SELECT 1 FROM sessions s"
                    "  WHERE s.node_id = $1 AND s.tenant_id = users.tenant_id AND s.shared_pool = "
                    "users.pool) LIMIT 1",
        SQL_TEXT(handover->from_id));

    if (r < 0)
        return r;
    sql_copy_text(row, 0, handover->request->tenant_id, ID_SIZE);
    sql_copy_text(row, 1, handover->pool, sizeof(handover->pool));
    sql_copy_text(row, 2, handover->to_id, ID_SIZE);
    return sql_bool(row, 3);
}

/* Returns what find_next() does. An old copy of the catalog must not take volumes from anyone. */
static int take_step(struct handover *handover, uint64_t *generation)
{
    struct request *request = handover->request;
    int r = request_begin(request) ?: lineage_read(request->db);
    int answers = r ? -ECANCELED : find_next(handover);

    r = MIN(answers, 0) ?: hand_over_tenant(handover);
    r = request_end(request, r ?: change_last_generation(request->db, generation));
    if (r == 0)
        log_info("the node %s takes over the volumes of %s in the pool %s from %s", handover->to_id,
                 request->tenant_id, handover->pool, handover->from_id);
    return r ?: answers;
}

/* A node that answers pauses a tenant when it is told, so the next is not begun until then. */
void handover_node(void *context, const char *node_id)
{
    struct api *api = context;
    struct http_exchange exchange = {0};
    struct request request = request_of_server(api, &exchange);
    struct handover handover = {&request, .from_id = node_id};
    uint64_t pushed = 0, recorded = 0;
    int r = catalog_transact(&api->catalog, change_last_generation(api->catalog.db, &pushed));

    while (r >= 0 && api->is_leader && !api->node.is_closing &&
           (r = take_step(&handover, &recorded)) >= 0) {
        if (r > 0) {
            reconcile(api, NULL, pushed, recorded);
            pushed = recorded;
        }
    }
    reconcile(api, NULL, pushed, recorded);
    if (!recorded)
        latch_wait(&api->closing, monotonic_ms() + RETRY_MS);
}
