/* The catalog and the node cannot be read at one instant, so a change in between can look like a
 * difference. IDs are never reused and sizes only grow, so what two passes both find is real. */
#include "api/recovery/check.h"

#include <stdio.h>
#include <string.h>

#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/core/space_accounting.h"
#include "api/http/reply.h"
#include "api/recovery/node_inventory.h"
#include "api/rest/nodes.h"
#include "common/clock.h"

enum {
    FINDINGS_MAX = 1000
};

/* A finding's key tells it from all others, and its value is what the client gets. */
struct pass {
    const char *node_id;
    json_t *findings;
    bool has_more;
};

static int add_finding(struct pass *pass, const struct check_rule *rule, struct sql_row *row,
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
    json_t *finding =
        json_pack("{ss ss ss ss? ss sb sb}", "node_id", pass->node_id, "kind", rule->kind, "id",
                  sql_text(row, 0), "pool", sql_optional_text(row, 1), "detail", rule->detail,
                  "repairable", rule->remedy != REMEDY_NONE, "repaired", false);
    return json_object_set_new(pass->findings, key, finding) < 0 ? -ENOMEM : 0;
}

static int apply_rule(struct request *request, const struct check_rule *rule, struct pass *pass,
                      const json_t *earlier)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = inventory_require_whole(request)
                ?: sql_query(request->catalog->db, &row, rule->select, SQL_TEXT(pass->node_id));

    while (r >= 0 && !pass->has_more && (r = sql_next(row)) > 0)
        r = add_finding(pass, rule, row, earlier);
    return MIN(r, 0);
}

/* Each rule has its own transaction, so that requests get their turn in between. */
static int take_pass(struct request *request, struct pass *pass, const json_t *earlier)
{
    int r = inventory_take(request, pass->node_id);

    for (const struct check_rule *rule = check_rules; r == 0 && rule->kind; rule++)
        r = catalog_transact(request->catalog, apply_rule(request, rule, pass, earlier));
    return r;
}

/* The object may have been given a change, or been deleted, since it was found. */
static int resend(struct sql_db *db, const char *node_id, const char *id)
{
    int r = catalog_has_row(
        db,
        "SELECT 1 FROM (SELECT id FROM volumes WHERE node_id = $2 UNION ALL SELECT id FROM tenants"
        " UNION ALL SELECT id FROM qos_policies UNION ALL SELECT id FROM pool_capacities"
        ") AS known WHERE id = $1 AND id NOT IN (SELECT object_id FROM changes WHERE node_id = $2)",
        SQL_TEXT(id), SQL_TEXT(node_id));

    return r > 0 ? change_record(db, node_id, id) : r;
}

/* It may have come back to this node since it was found. */
static int release(struct sql_db *db, const char *node_id, const char *id)
{
    int r = catalog_has_row(db,
                            "SELECT 1 FROM volumes WHERE id = $1 AND node_id <> $2"
                            " AND id NOT IN (SELECT object_id FROM changes WHERE node_id = $2)",
                            SQL_TEXT(id), SQL_TEXT(node_id));

    return r > 0 ? change_record_leftover(db, node_id, id, LEFTOVER_RECORD) : r;
}

static int strike(struct sql_db *db, const char *node_id, const char *id)
{
    int r = catalog_has_row(db,
                            "SELECT 1 FROM attachments a JOIN sessions s ON s.id = session_id "
                            "WHERE a.id = $1 AND node_id = $2",
                            SQL_TEXT(id), SQL_TEXT(node_id));

    /* As a leftover, it leaves alone what the catalog has under that ID on another node. */
    return r ? MIN(r, 0) : change_record_leftover(db, node_id, id, LEFTOVER_DATA);
}

static int decide(struct sql_db *db, const char *node_id, enum remedy remedy, const char *id)
{
    switch (remedy) {
    case REMEDY_RESEND:
        return resend(db, node_id, id);
    case REMEDY_DETACH:
        return lifecycle_delete(db, id);
    case REMEDY_TOMBSTONE:
        return strike(db, node_id, id);
    case REMEDY_RELEASE:
        return release(db, node_id, id);
    default:
        return charges_recount(db);
    }
}

static int repair(struct request *request, const char *node_id, enum remedy remedy, const char *id)
{
    struct catalog *catalog = request->catalog;
    char path[64];

    snprintf(path, sizeof(path), "/v1/copies/%s", id);
    if (remedy == REMEDY_DROP_COPY)
        return inventory_ask(request, node_id, "DELETE", path, NULL, NULL);
    node_visit_renew(&request->visit);
    int r = catalog_transact(catalog, decide(catalog->db, node_id, remedy, id));
    if (r == 0)
        r = push_to(&request->visit, node_id, id);
    return r < 0 ? r : push_session_end(&request->visit, id);
}

static enum remedy remedy_for(const json_t *finding)
{
    const struct check_rule *rule = check_rules;

    while (strcmp(rule->kind, json_optional_text(finding, "kind")) != 0)
        rule++;
    return rule->remedy;
}

struct check {
    bool repairs, has_more;
    json_t *nodes;
    json_t *findings; /* of all nodes, by key. Those that share a pool find the same in it. */
};

static int conclude(struct request *request, const struct pass *pass, struct check *check)
{
    const char *key;
    json_t *finding;

    json_object_foreach (pass->findings, key, finding) {
        const char *id = json_optional_text(finding, "id");
        bool is_tried = check->repairs && remedy_for(finding) != REMEDY_NONE;
        int r = is_tried ? repair(request, pass->node_id, remedy_for(finding), id) : 0;

        if (r < 0)
            return r;
        if (json_object_set_new(finding, "repaired", json_boolean(is_tried)) < 0 ||
            json_object_set(check->findings, key, finding) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int check_node(struct request *request, const char *node_id, struct check *check)
{
    json_auto_t *suspected = json_object(), *confirmed = json_object();
    struct pass first = {node_id, .findings = suspected}, second = {node_id, .findings = confirmed};
    int r = take_pass(request, &first, NULL);

    if (r == 0 && json_object_size(suspected))
        r = take_pass(request, &second, suspected);
    check->has_more = first.has_more;
    return r ?: conclude(request, &second, check);
}

static int reply_findings(struct request *request, const struct check *check)
{
    json_auto_t *findings = json_array(), *skipped = NULL;
    int r =
        catalog_get_ids(request->db, &skipped,
                        "SELECT id FROM nodes WHERE $1 AND NOT reachable AND state <> 'retired'",
                        SQL_BOOL(request->is_cluster));
    const char *key;
    json_t *finding;

    json_object_foreach (check->findings, key, finding)
        r = r ?: json_array_append(findings, finding) < 0 ? -ENOMEM : 0;
    return r
               ?: http_reply(request->http, 200,
                             json_pack("{sO sb sO}", "findings", findings, "more", check->has_more,
                                       "skipped_nodes", skipped));
}

static int check_all(struct request *request, void *context)
{
    struct check *check = context;
    int r = request_commit(request);

    for_each_id (node_id, check->nodes) {
        check->has_more |= json_object_size(check->findings) >= FINDINGS_MAX;
        if (r == 0 && !check->has_more)
            r = check_node(request, node_id, check);
    }
    r = r ?: request_begin(request) ?: inventory_forget(request->db);
    return r ?: reply_findings(request, check);
}

int check_run(struct request *request)
{
    json_auto_t *nodes = NULL, *findings = json_object();
    struct json_fields fields;
    bool repairs = false;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "repair", JSON_OPTIONAL, &repairs);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = inventory_select_nodes(request, "SELECT id FROM nodes WHERE reachable ORDER BY id",
                                   &nodes);
    return r < 0 ? r
                 : request_maintain(request, check_all,
                                    &(struct check){repairs, .nodes = nodes, .findings = findings});
}

int check_delete_orphan(struct request *request)
{
    const char *id = request->item;
    char node_id[ID_SIZE];

    if (!id_is_valid(id, "vol") && !id_is_valid(id, "snp"))
        return refuse(request, 400, "invalid_request",
                      "Name the orphan by its ID, which starts with vol_ or snp_.");
    int r = catalog_has_row(request->db, "SELECT 1 FROM volumes WHERE id = $1", SQL_TEXT(id));
    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The catalog knows it, so it is no orphan. Nothing was done.");
    if (r == 0)
        r = nodes_find_in_query(request, node_id) ?: nodes_require(request, node_id);
    if (r == 0)
        r = change_record_tombstone(request->db, node_id, id);
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = push_to(&request->visit, node_id, id);
    if (r != -EPERM)
        return r < 0 ? r : reply_done(request);
    /* Or it would be deleted later, by surprise. */
    r = catalog_transact(request->catalog, change_drop(request->catalog->db, node_id, id));
    return r < 0 ? r
                 : refuse(request, 409, "in_use",
                          "The node has not deleted it. If it has a stray attachment, repair that "
                          "first.");
}
