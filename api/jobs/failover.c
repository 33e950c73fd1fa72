#include "api/jobs/failover.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/failover_target.h"
#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/jobs/reconciler.h"
#include "api/rest/nodes.h"
#include "api/rest/sessions.h"
#include "common/lock.h"
#include "common/log.h"

enum {
    RETRY_MS = 1000,
    /* When Ceph or a network fails or returns for all nodes, they do not notice at the same moment:
     * librados reconnects with a backoff of up to 15 s, and a call to a monitor can take 10 s. */
    STRAY_GRACE_SECONDS = 30,
};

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
    "SELECT id FROM volumes WHERE node_id = $2 AND pool = $3 AND state <> 'lost'"                  \
    " AND (id = $1 OR (kind = 'snapshot' AND source_id = $1))"

int handover_volume(struct request *request, const struct stored *volume, const char *to_id)
{
    const struct sql_value *values = SQL_VALUES(SQL_TEXT(volume->id), SQL_TEXT(volume->node_id),
                                                SQL_TEXT(volume->pool), SQL_TEXT(to_id));
    struct request inner = *request;
    struct handover handover = {&inner, .from_id = volume->node_id};
    json_auto_t *ids = NULL;
    int r = catalog_has_row_values(
        request->db,
        "SELECT 1 WHERE NOT " NODE_IS_TIDY(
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

/* What is attached goes first, since somebody waits for it. A lost volume stays, unless it has to
 * follow its session. */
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
                   " AND (state <> 'lost' OR EXISTS (SELECT 1 FROM attachments WHERE volume_id = "
                   "v.id))"
                   " ORDER BY NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)",
                   values);

    for_each_id (id, sessions)
        r = r ?: change_record_leftover(db, handover->from_id, id, LEFTOVER_RECORD);
    r = r ?: hand_over_all(handover, volumes);
    r = r ?: catalog_apply_values(db, remove_session, old_sessions, values);
    r = r ?: shares_reconsider(db, handover->request->tenant_id);
    return r ?: audit_record_own(db, "handover", handover->request->tenant_id, NULL);
}

/* One pass over a node's tenants. */
struct round {
    struct handover handover;
    bool takes_strays; /* it is for HANDOVER_IS_STRANDED, and not for HANDOVER_IS_DUE */
    /* When each waiting group of strays is due to leave, as of the last round and of this one. */
    json_t *old_deadlines, *deadlines;
    uint64_t grace_seconds;
    bool old_node_serves;
    struct heir heir;
    uint64_t generation; /* after its last handover, or 0 */
};

/* Each is the tenant's ID, a space and the pool. Those that have sessions come first. */
static int list_groups(struct sql_db *db, const char *node_id, json_t **groups)
{
    return catalog_get_ids(
        db, groups,
        "SELECT tenant_id || ' ' || pool FROM (SELECT DISTINCT pool, tenant_id FROM volumes"
        " WHERE node_id = $1 AND pool IN (SELECT name FROM pools WHERE node_id = $1"
        "  AND shared_id IS NOT NULL)) AS users ORDER BY NOT EXISTS (SELECT 1 FROM sessions s"
        " WHERE s.node_id = $1 AND s.tenant_id = users.tenant_id AND s.shared_pool = users.pool)",
        SQL_TEXT(node_id));
}

/* -ENOENT if the tenant's volumes have no reason to leave, or have left. */
static int find_standard(struct round *round, enum heir_standard *standard)
{
    const struct handover *handover = &round->handover;
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(handover->request->db, &row,
                    "SELECT n.reachable, " POOL_IS_DOWN ", " HANDOVER_IS_DUE
                    ", n.reachable AND EXISTS (SELECT 1 FROM sessions s WHERE s.node_id = $1"
                    "  AND s.tenant_id = $3 AND " HANDOVER_IS_UNSERVED ")"
                    " FROM pools p JOIN nodes n ON n.id = p.node_id WHERE p.node_id = $1"
                    " AND p.name = $2 AND EXISTS (SELECT 1 FROM volumes"
                    "  WHERE node_id = $1 AND pool = $2 AND tenant_id = $3 AND state <> 'lost')",
                    SQL_TEXT(handover->from_id), SQL_TEXT(handover->pool),
                    SQL_TEXT(handover->request->tenant_id));

    if (r < 0)
        return r;
    bool answers = sql_bool(row, 0), has_lost_pool = sql_bool(row, 1);
    round->old_node_serves = answers && !has_lost_pool;
    if (!round->old_node_serves)
        *standard = HEIR_ANY;
    else
        *standard = round->takes_strays ? HEIR_ONLY_HELPS : HEIR_FLAWLESS;
    if (round->takes_strays)
        return (answers && has_lost_pool) || sql_bool(row, 3) ? 0 : -ENOENT;
    return sql_bool(row, 2) ? 0 : -ENOENT;
}

/* Returns 1 if they have somewhere to go. An old copy of the catalog must not take volumes from
 * anyone. */
static int find_heir(struct round *round)
{
    struct handover *handover = &round->handover;
    enum heir_standard standard = HEIR_FLAWLESS;
    int r = lineage_read(handover->request->db) ? -ECANCELED : find_standard(round, &standard);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = heir_choose(handover->request, handover->from_id, handover->pool, standard, &round->heir);
    memcpy(handover->to_id, round->heir.node_id, ID_SIZE);
    return r;
}

static void report(const struct round *round, bool has_moved)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct log_limit complaints;
    const struct handover *handover = &round->handover;
    const char *tenant_id = handover->request->tenant_id, *flaw = round->heir.flaw.text;
    LOCKED(&lock);

    if (has_moved)
        log_message(*flaw ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                    "the node %s takes over the volumes of %s in the pool %s from %s%s%s",
                    handover->to_id, tenant_id, handover->pool, handover->from_id,
                    *flaw ? ", for want of a better one: " : "", flaw);
    else if (*flaw && !round->takes_strays && log_limit_allows(&complaints))
        log_warning("cannot move the volumes of %s in the pool %s off the node %s yet, not even to "
                    "%s: %s",
                    tenant_id, handover->pool, handover->from_id, handover->to_id, flaw);
}

/* Strays go only once they have had somewhere better to go in every round of the grace period. */
static bool has_waited(struct round *round, const char *group)
{
    const struct handover *handover = &round->handover;
    uint64_t due_ms = json_integer_value(json_object_get(round->old_deadlines, group));

    if (!due_ms) {
        due_ms = monotonic_ms() + round->grace_seconds * 1000;
        log_warning("the volumes of %s in the pool %s leave the node %s in %" PRIu64
                    " s, unless it can serve them again",
                    handover->request->tenant_id, handover->pool, handover->from_id,
                    round->grace_seconds);
    }
    if (monotonic_ms() >= due_ms)
        return true;
    json_object_set_new(round->deadlines, group, json_integer((json_int_t)due_ms));
    return false;
}

/* Returns 1 if the group has gone. */
static int take_step(struct round *round, const char *group)
{
    struct handover *handover = &round->handover;
    struct request *request = handover->request;
    size_t id_length = strcspn(group, " ");

    snprintf(request->tenant_id, ID_SIZE, "%.*s", (int)id_length, group);
    snprintf(handover->pool, sizeof(handover->pool), "%s", group + id_length + 1);
    round->heir = (struct heir){0};
    int found = request_begin(request) ?: find_heir(round), r = MIN(found, 0);
    bool moves = found > 0 && (!round->takes_strays || has_waited(round, group));

    if (moves)
        r = hand_over_tenant(handover) ?: change_last_generation(request->db, &round->generation);
    r = request_end(request, r);
    if (r == 0)
        report(round, moves);
    return r ?: moves;
}

static bool may_go_on(struct api *api)
{
    return api->is_leader && !api->node.is_closing;
}

/* Returns whether any volumes have gone. A node that still serves pauses a tenant when it
 * is told, so the next is not begun until then. */
static bool run_round(struct api *api, const char *node_id, struct round round)
{
    struct catalog *catalog = &api->catalog;
    struct http_exchange exchange = {0};
    struct request request = request_of_server(api, &exchange);
    json_auto_t *groups = NULL;
    uint64_t pushed = 0;
    bool has_moved = false;
    int r = catalog_transact(catalog, change_last_generation(catalog->db, &pushed)
                                          ?: list_groups(catalog->db, node_id, &groups));

    round.handover = (struct handover){&request, .from_id = node_id};
    for_each_id (group, groups) {
        if (r < 0 || !may_go_on(api))
            continue;
        r = take_step(&round, group);
        has_moved |= r > 0;
        if (r > 0 && round.old_node_serves) {
            reconcile(api, NULL, pushed, round.generation);
            pushed = round.generation;
        }
    }
    reconcile(api, NULL, pushed, round.generation);
    return has_moved;
}

static void pause_briefly(struct api *api)
{
    latch_wait(&api->closing, monotonic_ms() + RETRY_MS);
}

void handover_node(void *api, const char *node_id)
{
    if (!run_round(api, node_id, (struct round){0}))
        pause_briefly(api);
}

void handover_strays(void *context, const char *node_id)
{
    struct api *api = context;
    json_auto_t *deadlines = NULL;

    for (;; pause_briefly(api)) {
        json_auto_t *old_deadlines = deadlines;

        deadlines = json_object();
        run_round(api, node_id,
                  (struct round){.takes_strays = true,
                                 .old_deadlines = old_deadlines,
                                 .deadlines = deadlines,
                                 .grace_seconds = MIN(api->options->node_timeout_seconds, 3600) +
                                                  STRAY_GRACE_SECONDS});
        if (!json_object_size(deadlines))
            return;
    }
}
