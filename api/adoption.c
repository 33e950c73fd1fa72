#include "api/adoption.h"

#include "api/admission.h"
#include "api/charges.h"
#include "api/inventory.h"

struct adoption {
    struct request *request;
    const char *node_id;
    uint64_t restores, generation;
    bool keeps_tokens, drops_missing;
};

static int make_order(struct adoption *adoption, json_t **order)
{
    struct request *request = adoption->request;
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(request->db, &row, "SELECT epoch, restores FROM catalog");

    if (r < 0)
        return r;
    adoption->restores =
        MAX(sqlite3_column_int64(row, 1), request->visit.status.history.restores) + 1;
    *order =
        json_pack("{ss sI}", "epoch", sql_text(row, 0), "restores", (json_int_t)adoption->restores);
    return *order ? 0 : -ENOMEM;
}

/* After this, nothing changes on the node until the catalog has caught up. */
static int begin_epoch(struct adoption *adoption)
{
    json_auto_t *order = NULL, *status = NULL;
    int r = make_order(adoption, &order);

    if (r == 0)
        r = request_commit(adoption->request);
    if (r == 0)
        r = inventory_ask(adoption->request, "POST", "/v1/restores", order, &status);
    adoption->generation = json_integer_value(json_object_get(status, "generation"));
    return r;
}

/* A node without records cannot tell a deleted volume from a pool that is not where it was. */
static int require_all_data(const struct adoption *adoption)
{
    struct request *request = adoption->request;
    AUTO(sql_finish) sqlite3_stmt *row = NULL;

    if (adoption->generation > 0 || adoption->drops_missing)
        return 0;
    int r = sql_get(request->db, &row,
                    "SELECT count(*), pool, min(id) FROM volumes WHERE node_id = $1"
                    " AND state NOT IN ('creating', 'deleting') AND " FILE_SIZE_OF(
                        "volumes") " IS NULL"
                                   " GROUP BY pool ORDER BY count(*) DESC LIMIT 1",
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
    uint64_t added, removed, resent, revoked_tokens;
};

static int reply_report(struct request *request, bool adopted, const struct report *report)
{
    return http_reply(request->http, 200,
                      json_pack("{sb sI sI sI sI}", "adopted", adopted, "added",
                                (json_int_t)report->added, "removed", (json_int_t)report->removed,
                                "resent", (json_int_t)report->resent, "revoked_tokens",
                                (json_int_t)report->revoked_tokens));
}

#define COUNTED "(SELECT id FROM volumes UNION ALL SELECT id FROM attachments) AS counted"

/* The node knows nothing of tokens, so those that were revoked since the backup would work again.
 */
static int finish(const struct adoption *adoption, sqlite3 *db, struct report *report)
{
    uint64_t before = 0, after = 0;
    int r = sql_get_count(db, &before, "SELECT count(*) FROM " COUNTED);

    if (r == 0)
        r = sql_get_count(db, &report->added,
                          "SELECT count(*) FROM node_objects WHERE kind IN ('vol', 'snp', 'att')"
                          " AND id NOT IN (SELECT id FROM " COUNTED ")");
    if (r == 0 && !adoption->keeps_tokens &&
        (r = sql_run(db, "DELETE FROM tokens WHERE NOT is_from_file")) == 0)
        report->revoked_tokens = sqlite3_changes(db);
    if (r == 0)
        r = adoption_apply(db, adoption->node_id, adoption->restores, adoption->generation);
    if (r == 0)
        r = inventory_forget(db);
    if (r == 0)
        r = charges_recount(db);
    if (r == 0)
        r = admission_recount(db, NULL);
    if (r == 0)
        r = sql_get_count(db, &after, "SELECT count(*) FROM " COUNTED);
    report->removed = before + report->added - after;
    return r < 0 ? r : sql_get_count(db, &report->resent, "SELECT count(*) FROM changes");
}

static int adopt(struct adoption *adoption)
{
    struct request *request = adoption->request;
    struct report report = {0};
    int r = begin_epoch(adoption);

    if (r == 0)
        r = inventory_take(request);
    if (r == 0)
        r = request_begin(request);
    if (r == 0)
        r = require_all_data(adoption);
    if (r == 0)
        r = request_end(request, finish(adoption, request->db, &report));
    return r < 0 ? r : reply_report(request, true, &report);
}

int adoption_run(struct request *request)
{
    struct adoption adoption = {request, .node_id = request->visit.status.id};
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "keep_tokens", JSON_OPTIONAL, &adoption.keeps_tokens);
    json_field_bool(&fields, "drop_missing", JSON_OPTIONAL, &adoption.drops_missing);
    request->visit.is_adopting = true;
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = node_require(&request->visit, NULL);
    if (r == 0 && lineage_read(request->db) == LINEAGE_CURRENT)
        return reply_report(request, false, &(struct report){0});
    if (r == 0)
        r = request_take_maintenance(request);
    if (r < 0)
        return r;
    r = adopt(&adoption);
    request->api->is_in_maintenance = false;
    return r;
}
