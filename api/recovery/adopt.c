#include "api/recovery/adopt.h"

#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/nodes/reports.h"
#include "api/ops/moves.h"
#include "api/recovery/node_inventory.h"

struct adoption {
    struct request *request;
    const char *node_id;
    uint64_t restores, generation;
    bool keeps_tokens, drops_missing, is_last;
    json_t *nodes;
};

static int make_order(struct adoption *adoption, struct sql_db *db, const json_t *status,
                      json_t **order)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row, "SELECT epoch, restores FROM catalog");

    if (r < 0)
        return r;
    adoption->restores =
        MAX(sql_int(row, 1), json_integer_value(json_object_get(status, "restores"))) + 1;
    *order =
        json_pack("{ss sI}", "epoch", sql_text(row, 0), "restores", (json_int_t)adoption->restores);
    return *order ? 0 : -ENOMEM;
}

/* After this, nothing changes on the node until the catalog has caught up. */
static int begin_epoch(struct adoption *adoption)
{
    struct request *request = adoption->request;
    json_auto_t *order = NULL, *before = NULL, *status = NULL;
    int r = inventory_ask(request, adoption->node_id, "GET", "/v1/node", NULL, &before);

    r = r
            ?: catalog_transact(request->catalog,
                                make_order(adoption, request->catalog->db, before, &order));
    r = r ?: inventory_ask(request, adoption->node_id, "POST", "/v1/restores", order, &status);
    adoption->generation = json_integer_value(json_object_get(status, "generation"));
    return r;
}

/* A node without records cannot tell a deleted volume from a pool that is not where it was. */
static int require_all_data(const struct adoption *adoption)
{
    struct request *request = adoption->request;
    AUTO(sql_finish) struct sql_row *row = NULL;

    if (adoption->generation > 0 || adoption->drops_missing)
        return 0;
    int r = sql_get(
        request->db, &row,
        "SELECT count(*), pool, min(id) FROM volumes WHERE node_id = $1"
        " AND state NOT IN ('creating', 'deleting', 'lost') AND NOT " FILE_IS_UNKNOWN
        " AND " FILE_SIZE_OF("volumes") " IS NULL GROUP BY pool ORDER BY count(*) DESC LIMIT 1",
        SQL_TEXT(adoption->node_id));
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return refuse(
        request, 409, "data_missing",
        "The pool '%s' lacks the files of %s volumes or snapshots, such as %s. Check that "
        "the node has all its pools, under their old names. If these have been deleted or "
        "are lost, repeat with 'drop_missing'.",
        sql_text(row, 1), sql_text(row, 0), sql_text(row, 2));
}

struct report {
    uint64_t added, removed, resent, revoked_tokens, pending_nodes;
};

static int reply_report(struct request *request, bool adopted, const struct report *report)
{
    return http_reply(request->http, 200,
                      json_pack("{sb sI sI sI sI sI}", "adopted", adopted, "pending_nodes",
                                (json_int_t)report->pending_nodes, "added",
                                (json_int_t)report->added, "removed", (json_int_t)report->removed,
                                "resent", (json_int_t)report->resent, "revoked_tokens",
                                (json_int_t)report->revoked_tokens));
}

#define COUNTED "(SELECT id FROM volumes UNION ALL SELECT id FROM attachments) AS counted"

static int count_pending(struct sql_db *db, struct report *report)
{
    return sql_get_count(db, &report->pending_nodes,
                         "SELECT count(*) FROM nodes WHERE unadopted AND address IS NOT NULL");
}

/* The nodes know nothing of tokens, so those that were revoked since the backup would work again.
 */
static int end_doubt(const struct adoption *adoption, struct sql_db *db, struct report *report)
{
    int r = sql_run(
        db,
        "DELETE FROM tokens WHERE NOT is_from_file AND NOT $1 AND (SELECT outdated FROM catalog)",
        SQL_BOOL(adoption->keeps_tokens));

    report->revoked_tokens = sql_changes(db);
    r = r ?: sql_run(db, "UPDATE catalog SET outdated = FALSE, unchecked_at = NULL");
    r = r ?: admission_recount(db, NULL);
    r = r ?: sql_get_count(db, &report->resent, "SELECT count(*) FROM changes");
    return r ?: count_pending(db, report);
}

static int finish(const struct adoption *adoption, struct sql_db *db, struct report *report)
{
    uint64_t before = 0, added = 0, after = 0;
    int r = sql_get_count(db, &before, "SELECT count(*) FROM " COUNTED);

    r = r
            ?: sql_get_count(db, &added,
                             "SELECT count(*) FROM node_objects WHERE kind IN ('vol', 'snp', 'att')"
                             " AND id NOT IN (SELECT id FROM " COUNTED ")");
    r = r ?: moves_end_for_adoption(db, adoption->node_id);
    r = r ?: adoption_apply(db, adoption->node_id, adoption->restores, adoption->generation);
    r = r ?: (adoption->request->is_cluster ? shares_start_afresh(db, adoption->node_id) : 0);
    r = r ?: inventory_forget(db) ?: charges_recount(db);
    r = r ?: sql_get_count(db, &after, "SELECT count(*) FROM " COUNTED);
    report->added += added;
    report->removed += before + added - after;
    return r < 0 || !adoption->is_last ? r : end_doubt(adoption, db, report);
}

static int adopt_node(struct adoption *adoption, struct report *report)
{
    struct request *request = adoption->request;
    int r = begin_epoch(adoption) ?: inventory_take(request, adoption->node_id);

    r = r ?: request_begin(request) ?: inventory_require_whole(request);
    r = r ?: require_all_data(adoption);
    return r ?: request_end(request, finish(adoption, request->db, report));
}

static int adopt(struct request *request, void *context)
{
    struct adoption *adoption = context;
    size_t left = json_array_size(adoption->nodes);
    struct report report = {0};
    int r = request_commit(request);

    for_each_id (node_id, adoption->nodes) {
        adoption->node_id = node_id;
        adoption->is_last = --left == 0;
        r = r ?: adopt_node(adoption, &report);
    }
    return r ?: reply_report(request, true, &report);
}

int adoption_run(struct request *request)
{
    struct adoption adoption = {.request = request};
    json_auto_t *nodes = NULL;
    struct report nothing = {0};
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "keep_tokens", JSON_OPTIONAL, &adoption.keeps_tokens);
    json_field_bool(&fields, "drop_missing", JSON_OPTIONAL, &adoption.drops_missing);
    request->visit.is_adopting = true;
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = inventory_select_nodes(request,
                                   "SELECT id FROM nodes WHERE unadopted"
                                   " AND (reachable OR trouble = '" NODE_MISMATCHED
                                   "') ORDER BY id",
                                   &nodes);
    if (r < 0)
        return r;
    bool is_outdated = lineage_read(request->db) == LINEAGE_OUTDATED;
    if (!is_outdated && !(request->is_cluster && json_array_size(nodes)))
        return count_pending(request->db, &nothing) ?: reply_report(request, false, &nothing);
    if (!json_array_size(nodes))
        return refuse(request, 503, "node_unavailable",
                      "No storage node that is to be adopted answers.");
    adoption.nodes = nodes;
    return request_maintain(request, adopt, &adoption);
}
