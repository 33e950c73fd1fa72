#include "api/adoption.h"

#include <stdio.h>
#include <string.h>

#include "api/admission.h"
#include "api/charges.h"
#include "common/clock.h"

struct adoption {
    struct request *request;
    const char *node_id;
    uint64_t restores, generation;
    bool keeps_tokens, drops_missing;
};

/* Each call has the full time, since a large node needs many. */
static int ask(struct adoption *adoption, const char *path, const json_t *body, json_t **reply)
{
    struct node_visit *visit = &adoption->request->visit;

    visit->deadline_ms = monotonic_ms() + NODE_VISIT_TIMEOUT_MS;
    return node_call(visit, adoption->node_id, body ? "POST" : "GET", path, body, reply);
}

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
    static const char *const steps[] = {"DELETE FROM node_objects", "DELETE FROM node_data", NULL};
    int r = sql_run_each(adoption->request->db, steps);

    if (r == 0)
        r = make_order(adoption, &order);
    if (r == 0)
        r = request_commit(adoption->request);
    if (r == 0)
        r = ask(adoption, "/v1/restores", order, &status);
    adoption->generation = json_integer_value(json_object_get(status, "generation"));
    return r;
}

static int store_objects(sqlite3 *db, const json_t *items, char last_id[ID_SIZE])
{
    int r = json_is_array(items) ? 0 : -EPROTO;

    for (size_t i = 0; r == 0 && i < json_array_size(items); i++) {
        const char *id, *message;
        json_int_t generation;
        if (json_unpack(json_array_get(items, i), "{ss sI ss}", "id", &id, "generation",
                        &generation, "message", &message) < 0 ||
            !id_is_valid(id, NULL))
            return -EPROTO;
        memcpy(last_id, id, ID_SIZE);
        r = sql_run(
            db,
            "INSERT INTO node_objects (id, kind, generation, message, scope, name)"
            " VALUES ($1, substr($1, 1, 3), $2, $3, coalesce($3 -> 'about' ->> 'tenant_id', ''),"
            " $3 -> 'about' ->> 'name')",
            SQL_TEXT(id), SQL_INT(generation), SQL_TEXT(message));
    }
    return r < 0 ? r : (int)json_array_size(items);
}

static int fetch_objects(struct adoption *adoption)
{
    struct catalog *catalog = adoption->request->catalog;
    char last_id[ID_SIZE] = "", path[64];
    int r;

    do {
        json_auto_t *page = NULL;
        snprintf(path, sizeof(path), "/v1/objects?after=%s", last_id);
        r = ask(adoption, path, NULL, &page);
        if (r == 0)
            r = catalog_transact(
                catalog, store_objects(catalog->db, json_object_get(page, "items"), last_id));
    } while (r > 0);
    return r;
}

/* Moves `id` on to the next volume that the node has no record of, and gives its path. */
static int next_unknown(sqlite3 *db, const char *node_id, char id[ID_SIZE], char *path, size_t size)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT id, pool FROM volumes WHERE id > $1 AND node_id = $2"
                    " AND id NOT IN (SELECT id FROM node_objects) ORDER BY id LIMIT 1",
                    SQL_TEXT(id), SQL_TEXT(node_id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    sql_copy_text(row, 0, id, ID_SIZE);
    snprintf(path, size, "/v1/pools/%s/data/%s", sql_text(row, 1), id);
    return 1;
}

/* Such a volume has been deleted since, unless it is the node that has lost its records. */
static int look_for_data(struct adoption *adoption)
{
    struct catalog *catalog = adoption->request->catalog;
    char id[ID_SIZE] = "", path[NODE_TEXT_MAX_BYTES + 64];
    int r;

    while ((r = catalog_transact(catalog, next_unknown(catalog->db, adoption->node_id, id, path,
                                                       sizeof(path)))) > 0) {
        json_auto_t *data = NULL;
        json_int_t bytes = 0;
        r = ask(adoption, path, NULL, &data);
        if (r == 0 && json_unpack(data, "{sI}", "size_bytes", &bytes) < 0)
            r = -EPROTO;
        if (r == 0 && bytes > 0)
            r = catalog_transact(catalog,
                                 sql_run(catalog->db, "INSERT INTO node_data VALUES ($1, $2)",
                                         SQL_TEXT(id), SQL_INT(bytes)));
        if (r < 0)
            break;
    }
    return r;
}

/* A node without records cannot tell a deleted volume from a pool that is not where it was. */
static int require_all_data(const struct adoption *adoption)
{
    struct request *request = adoption->request;
    AUTO(sql_finish) sqlite3_stmt *row = NULL;

    if (adoption->generation > 0 || adoption->drops_missing)
        return 0;
    int r = sql_get(
        request->db, &row,
        "SELECT count(*), pool, min(id) FROM volumes WHERE node_id = $1"
        " AND state NOT IN ('creating', 'deleting') AND id NOT IN (SELECT id FROM node_data)"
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
        r = fetch_objects(adoption);
    if (r == 0)
        r = look_for_data(adoption);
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
    pthread_mutex_unlock(&request->api->maintenance);
    return r;
}
