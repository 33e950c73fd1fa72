/* The catalog and a node cannot be read at one instant, so a change in between can look like a
 * difference. IDs are never reused and sizes only grow, so what two passes both find is real. */
#include "api/recovery/check.h"

#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/inventory.h"
#include "api/catalog/views/check_rules.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/core/space_accounting.h"
#include "api/ops/nodes.h"
#include "api/recovery/node_inventory.h"

enum {
    FINDINGS_MAX = 1000
};

/* A finding's key tells it from all others, and its value is what the client gets. */
struct pass {
    const char *node_id;
    json_t *findings;
    bool has_more;
};

static int add_finding(struct pass *pass, const struct check_rule *rule,
                       const struct finding *found, const json_t *earlier)
{
    char key[NODE_TEXT_SIZE + 128];

    snprintf(key, sizeof(key), "%s %s %s %" PRIu64, rule->kind, found->id, found->pool,
             found->version);
    if (earlier && !json_object_get(earlier, key))
        return 0;
    pass->has_more |= json_object_size(pass->findings) == FINDINGS_MAX;
    if (pass->has_more)
        return 0;
    json_t *finding =
        json_pack("{ss ss ss ss? ss sb sb}", "node_id", pass->node_id, "kind", rule->kind, "id",
                  found->id, "pool", text_if_any(found->pool), "detail", rule->detail, "repairable",
                  rule->remedy != REMEDY_NONE, "repaired", false);
    return json_object_set_new(pass->findings, key, finding) < 0 ? -ENOMEM : 0;
}

static int apply_rule(struct sql_db *db, const struct check_rule *rule, struct pass *pass,
                      const json_t *earlier)
{
    AUTO(sql_finish) struct sql_row *findings = NULL;
    struct finding finding;
    int r = check_rule_select(db, rule, pass->node_id, &findings);

    while (r >= 0 && !pass->has_more && (r = check_rule_next(findings, &finding)) > 0)
        r = add_finding(pass, rule, &finding, earlier);
    return MIN(r, 0);
}

/* The rules only read, so they hold up no change. Whether the inventory was still this instance's
 * is asked afterwards. */
static int take_pass(struct op *op, struct pass *pass, const json_t *earlier)
{
    int r = inventory_take(op, pass->node_id);

    for (const struct check_rule *rule = check_rules; r == 0 && rule->kind; rule++)
        r = catalog_read(op->catalog, apply_rule(db, rule, pass, earlier));
    return r ?: catalog_write(op->catalog, inventory_require_whole(op));
}

/* Returns 1 if the object has been given a change for the node since it was found. */
static int has_change(struct sql_db *db, const char *node_id, const char *id)
{
    struct change change;
    int r = outbox_find(db, node_id, id, &change);

    return r < 0 ? ignore_missing(r) : 1;
}

static int resend(struct sql_db *db, const char *node_id, const char *id)
{
    int r = has_change(db, node_id, id);

    if (r != 0)
        return MIN(r, 0);
    r = check_is_expected(db, node_id, id);
    return r > 0 ? outbox_add(db, node_id, id) : r;
}

/* The volume may have come back to this node since it was found. */
static int release(struct sql_db *db, const char *node_id, const char *id)
{
    struct volume volume;
    int r = has_change(db, node_id, id) ?: volumes_load_stored(db, id, &volume);

    if (r != 0 || text_equals(volume.node_id, node_id))
        return ignore_missing(MIN(r, 0));
    return outbox_add_tombstone(db, node_id, id, REMOVES_RECORD);
}

/* This scope leaves alone what the catalog has under that ID on another node. */
static int remove_stray(struct sql_db *db, const char *node_id, const char *id)
{
    struct attachment attachment = {0};
    int r = ignore_missing(attachments_load(db, id, &attachment));

    if (r < 0 || text_equals(attachment.node_id, node_id))
        return r;
    return outbox_add_tombstone(db, node_id, id, REMOVES_OLD_COPY);
}

static int record_remedy(struct sql_db *db, const char *node_id, enum remedy remedy, const char *id)
{
    switch (remedy) {
    case REMEDY_RESEND:
        return resend(db, node_id, id);
    case REMEDY_DETACH:
        return lifecycle_delete(db, id);
    case REMEDY_TOMBSTONE:
        return remove_stray(db, node_id, id);
    case REMEDY_RELEASE:
        return release(db, node_id, id);
    default:
        return space_recount(db);
    }
}

static int repair(struct op *op, const char *node_id, enum remedy remedy, const char *id)
{
    char path[64];

    snprintf(path, sizeof(path), "/v1/copies/%s", id);
    if (remedy == REMEDY_DROP_COPY)
        return inventory_ask(op, node_id, "DELETE", path, NULL, NULL);
    node_calls_renew(&op->calls);
    int r = catalog_write(op->catalog, record_remedy(db, node_id, remedy, id));
    return r ?: push_to(&op->calls, node_id, id) ?: push_session_end(&op->calls, id);
}

static enum remedy remedy_for(const json_t *finding)
{
    const struct check_rule *rule = check_rules;

    while (!text_equals(rule->kind, json_optional_text(finding, "kind")))
        rule++;
    return rule->remedy;
}

struct check {
    bool repairs, has_more;
    json_t *nodes;
    json_t *findings; /* of all nodes, by key, since nodes that share a pool find the same in it */
    json_t **report;
};

static int conclude(struct op *op, const struct pass *pass, struct check *check)
{
    const char *key;
    json_t *finding;

    json_object_foreach (pass->findings, key, finding) {
        const char *id = json_optional_text(finding, "id");
        bool is_tried = check->repairs && remedy_for(finding) != REMEDY_NONE;
        int r = is_tried ? repair(op, pass->node_id, remedy_for(finding), id) : 0;

        if (r < 0)
            return r;
        if (json_object_set_new(finding, "repaired", json_boolean(is_tried)) < 0 ||
            json_object_set(check->findings, key, finding) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int check_node(struct op *op, const char *node_id, struct check *check)
{
    json_auto_t *suspected = json_object(), *confirmed = json_object();
    struct pass first = {node_id, .findings = suspected}, second = {node_id, .findings = confirmed};
    int r = take_pass(op, &first, NULL);

    if (r == 0 && json_object_size(suspected))
        r = take_pass(op, &second, suspected);
    check->has_more = first.has_more;
    return r ?: conclude(op, &second, check);
}

static int make_report(struct op *op, const struct check *check)
{
    json_auto_t *findings = json_array(), *skipped = op->is_cluster ? NULL : json_array();
    int r = op->is_cluster ? nodes_list(op->db, NODES_UNREACHABLE, &skipped) : 0;
    const char *key;
    json_t *finding;

    json_object_foreach (check->findings, key, finding)
        r = r ?: json_array_append(findings, finding) < 0 ? -ENOMEM : 0;
    *check->report = json_pack("{sO sb sO}", "findings", findings, "more", check->has_more,
                               "skipped_nodes", skipped);
    return r;
}

static int check_all(struct op *op, void *context)
{
    struct check *check = context;
    int r = op_commit(op);

    for_each_id (node_id, check->nodes) {
        check->has_more |= json_object_size(check->findings) >= FINDINGS_MAX;
        if (r == 0 && !check->has_more)
            r = check_node(op, node_id, check);
    }
    return r ?: op_begin(op) ?: inventory_clear(op->db) ?: make_report(op, check);
}

int check_nodes(struct op *op, bool repairs, json_t **report)
{
    json_auto_t *nodes = NULL, *findings = json_object();

    return inventory_select_nodes(op, NODES_REACHABLE, &nodes)
               ?: op_maintain(op, check_all,
                              &(struct check){repairs, false, nodes, findings, report});
}

int check_delete_orphan(struct op *op, const char *node, const char *id)
{
    char node_id[ID_SIZE];
    struct volume volume;

    if (!kind_is_volume_or_snapshot(kind_of(id)))
        return refuse(op, "invalid_request",
                      "Name the orphan by its ID, which starts with vol_ or snp_.");
    int r = volumes_load_stored(op->db, id, &volume);
    if (r == 0)
        return refuse(op, "in_use", "The catalog knows it, so it is no orphan. Nothing was done.");
    r = ignore_missing(r) ?: node_find(op, node, node_id) ?: op_require_node(op, node_id);
    r = r ?: outbox_add_tombstone(op->db, node_id, id, REMOVES_OBJECT) ?: op_commit(op);
    r = r ?: push_to(&op->calls, node_id, id);
    if (r != -EPERM)
        return r;
    /* If the tombstone stayed, the orphan would be deleted later, by surprise. */
    return catalog_write(op->catalog, outbox_withdraw(db, node_id, id))
               ?: refuse(op, "in_use",
                         "The node has not deleted it. If it has a stray attachment, repair that "
                         "first.");
}
