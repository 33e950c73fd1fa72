/* The catalog and the node cannot be read at one instant, so a change in between can look like a
 * difference. IDs are never reused and sizes only grow, so what two passes both find is real. */
#include "api/check.h"

#include <stdio.h>
#include <string.h>

#include "api/charges.h"
#include "api/inventory.h"
#include "api/lifecycle.h"
#include "api/push.h"
#include "api/reply.h"
#include "common/clock.h"

enum {
    FINDINGS_MAX = 1000
};

/* A finding's key tells it from all others, and its value is what the client gets. */
struct pass {
    json_t *findings;
    bool has_more;
};

static int add_finding(struct pass *pass, const struct check_rule *rule, sqlite3_stmt *row,
                       const json_t *earlier)
{
    char key[NODE_TEXT_MAX_BYTES + 128];

    snprintf(key, sizeof(key), "%s %s %s %s", rule->kind, sql_text(row, 0), sql_text(row, 1),
             sql_text(row, 2));
    if (earlier && !json_object_get(earlier, key))
        return 0;
    pass->has_more |= json_object_size(pass->findings) == FINDINGS_MAX;
    if (pass->has_more)
        return 0;
    json_t *finding = json_pack("{ss ss ss? ss sb sb}", "kind", rule->kind, "id", sql_text(row, 0),
                                "pool", optional_text(row, 1), "detail", rule->detail, "repairable",
                                rule->remedy != REMEDY_NONE, "repaired", false);
    return json_object_set_new(pass->findings, key, finding) < 0 ? -ENOMEM : 0;
}

static int apply_rule(struct request *request, const struct check_rule *rule, struct pass *pass,
                      const json_t *earlier)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_query(request->catalog->db, &row, rule->select, SQL_TEXT(request->visit.status.id));

    while (r >= 0 && !pass->has_more && (r = sql_next(row)) > 0)
        r = add_finding(pass, rule, row, earlier);
    return MIN(r, 0);
}

/* Each rule has its own transaction, so that requests get their turn in between. */
static int take_pass(struct request *request, struct pass *pass, const json_t *earlier)
{
    int r = inventory_take(request);

    for (const struct check_rule *rule = check_rules; r == 0 && rule->kind; rule++)
        r = catalog_transact(request->catalog, apply_rule(request, rule, pass, earlier));
    return r;
}

/* The object may have been given a change, or been deleted, since it was found. */
static int resend(sqlite3 *db, const char *node_id, const char *id)
{
    int r = catalog_has_row(
        db,
        "SELECT 1 FROM (SELECT id FROM volumes UNION ALL SELECT id FROM tenants"
        " UNION ALL SELECT id FROM qos_policies UNION ALL SELECT id FROM pool_capacities"
        ") AS known WHERE id = $1 AND id NOT IN (SELECT object_id FROM changes)",
        SQL_TEXT(id));

    return r > 0 ? change_record(db, node_id, id) : r;
}

static int decide(sqlite3 *db, const char *node_id, enum remedy remedy, const char *id)
{
    switch (remedy) {
    case REMEDY_RESEND:
        return resend(db, node_id, id);
    case REMEDY_DETACH:
        return lifecycle_delete(db, id);
    case REMEDY_TOMBSTONE:
        return change_record_tombstone(db, node_id, id);
    default:
        return charges_recount(db);
    }
}

static int repair(struct request *request, enum remedy remedy, const char *id)
{
    struct catalog *catalog = request->catalog;
    char path[64];

    snprintf(path, sizeof(path), "/v1/copies/%s", id);
    if (remedy == REMEDY_DROP_COPY)
        return inventory_ask(request, "DELETE", path, NULL, NULL);
    request->visit.deadline_ms = monotonic_ms() + NODE_VISIT_TIMEOUT_MS;
    int r = catalog_transact(catalog, decide(catalog->db, request->visit.status.id, remedy, id));
    if (r == 0)
        r = push_object(catalog, &request->visit, id);
    return r < 0 ? r : push_session_end(catalog, &request->visit, id);
}

static enum remedy remedy_for(const json_t *finding)
{
    const struct check_rule *rule = check_rules;

    while (strcmp(rule->kind, json_string_value(json_object_get(finding, "kind"))) != 0)
        rule++;
    return rule->remedy;
}

static int conclude(struct request *request, const struct pass *pass, bool has_more, bool repairs)
{
    json_auto_t *findings = json_array();
    const char *key;
    json_t *finding;

    json_object_foreach (pass->findings, key, finding) {
        const char *id = json_string_value(json_object_get(finding, "id"));
        bool is_tried = repairs && remedy_for(finding) != REMEDY_NONE;
        int r = is_tried ? repair(request, remedy_for(finding), id) : 0;
        if (r < 0)
            return r;
        if (json_object_set_new(finding, "repaired", json_boolean(is_tried)) < 0 ||
            json_array_append(findings, finding) < 0)
            return -ENOMEM;
    }
    int r = request_begin(request);
    if (r == 0)
        r = inventory_forget(request->db);
    return r < 0 ? r
                 : http_reply(request->http, 200,
                              json_pack("{sO sb}", "findings", findings, "more", has_more));
}

static int check(struct request *request, bool repairs)
{
    json_auto_t *suspected = json_object(), *confirmed = json_object();
    struct pass first = {.findings = suspected}, second = {.findings = confirmed};
    int r = request_commit(request);

    if (r == 0)
        r = take_pass(request, &first, NULL);
    if (r == 0 && json_object_size(suspected))
        r = take_pass(request, &second, suspected);
    return r < 0 ? r : conclude(request, &second, first.has_more, repairs);
}

int check_run(struct request *request)
{
    struct json_fields fields;
    bool repairs = false;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "repair", JSON_OPTIONAL, &repairs);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = node_require(&request->visit, NULL);
    if (r == 0)
        r = request_take_maintenance(request);
    if (r < 0)
        return r;
    r = check(request, repairs);
    request->api->is_in_maintenance = false;
    return r;
}

int check_delete_orphan(struct request *request)
{
    const char *id = request->item;

    if (!id_is_valid(id, "vol") && !id_is_valid(id, "snp"))
        return refuse(request, 400, "invalid_request",
                      "Name the orphan by its ID, which starts with vol_ or snp_.");
    int r = catalog_has_row(request->db, "SELECT 1 FROM volumes WHERE id = $1", SQL_TEXT(id));
    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The catalog knows it, so it is no orphan. Nothing was done.");
    if (r == 0)
        r = node_require(&request->visit, NULL);
    if (r == 0)
        r = change_record_tombstone(request->db, request->visit.status.id, id);
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = push_object(request->catalog, &request->visit, id);
    if (r != -EPERM)
        return r < 0 ? r : reply_done(request);
    /* Or it would be deleted later, by surprise. */
    r = catalog_transact(
        request->catalog,
        sql_run(request->catalog->db, "DELETE FROM changes WHERE object_id = $1", SQL_TEXT(id)));
    return r < 0 ? r
                 : refuse(request, 409, "in_use",
                          "The node has not deleted it. If it has a stray attachment, repair that "
                          "first.");
}
