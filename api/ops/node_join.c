#include "api/ops/node_join.h"

#include "api/catalog/nodes.h"
#include "api/catalog/pools.h"
#include "api/core/node_shares.h"
#include "api/nodes/cluster_key.h"
#include "api/nodes/reports.h"
#include "api/ops/nodes.h"
#include "common/log.h"

int node_offer_join(struct op *op, struct catalog_header *header)
{
    struct error error = {"the catalog has failed"};
    char pin[KEY_PIN_SIZE];
    int r = cluster_key_prepare(op->db, op->service->nodes.key_file, pin, &error);

    if (r == 0 || r == -ENOLINK)
        return r ?: header_load(op->db, header);
    log_error("%s", error.text);
    return refuse(op, "node_unavailable",
                  "This berth-api cannot use the cluster's key. Its log has the cause.");
}

/* Returns 1 for a node that the catalog knows, and loads that. The holder of a join token must not
 * be able to take another node's place. */
static int check_applicant(struct op *op, const struct storage_node *applicant,
                           struct storage_node *known)
{
    json_auto_t *members = NULL;
    int r = node_require_free_name(op, applicant) ?: nodes_load(op->db, applicant->id, known);

    if (r == 0 && known->state == NODE_RETIRED)
        return refuse(op, "node_retired",
                      "The node has been retired. To join as a new one, it needs an empty state "
                      "directory and empty pools.");
    if (r == 0 && !text_equals(known->pin, applicant->pin))
        return refuse(op, "name_taken", "A node with another key has this ID.");
    if (r != -ENOENT)
        return r ?: 1;
    r = nodes_list(op->db, NODES_NOT_RETIRED, &members);
    if (json_array_size(members) >= NODES_MAX)
        return refuse(op, "limit_reached", "There can be at most %d nodes.", NODES_MAX);
    return r;
}

static int call_applicant(struct op *op, const struct storage_node *applicant,
                          struct node_status *status)
{
    const struct http_call call = {
        .method = "GET", .path = "/v1/node", .timeout_ms = NODE_STATUS_TIMEOUT_MS};
    struct error error;

    if (node_fetch_status(&op->service->nodes, applicant, call, status, &error) < 0) {
        log_warning("the node %s cannot join: %s", applicant->id, error.text);
        return refuse(op, "node_unavailable",
                      "berth-api does not reach a node with that key at %s. Check the address and "
                      "the firewall; its log has the cause.",
                      applicant->address);
    }
    if (!status->protocol)
        return refuse(op, "not_supported",
                      "The node runs Berth %s, whose protocol this berth-api does not speak.",
                      status->version);
    return 0;
}

/* The first join makes a cluster, in which the local node too has only its shares. */
static int begin_cluster(struct op *op)
{
    json_auto_t *nodes = NULL;
    int r = node_client_is_cluster(&op->service->nodes, op->db);

    if (r != 0)
        return MIN(r, 0);
    return nodes_list(op->db, NODES_ALL, &nodes)
               ?: ids_apply(op->db, nodes, node_shares_start_afresh);
}

/* A new node that has a history was known to a later copy of this catalog. */
static int store(struct sql_db *db, const struct storage_node *applicant,
                 const struct storage_node *known, const struct node_history *history)
{
    struct storage_node node = known ? *known : *applicant;

    if (!known) {
        node.unadopted = history->epoch;
        return nodes_insert(db, &node);
    }
    TEXT_SET(node.name, applicant->name);
    TEXT_SET(node.address, applicant->address);
    if (*applicant->zone)
        TEXT_SET(node.zone, applicant->zone);
    return nodes_update(db, known, &node) ?: pools_follow_zone(db, node.id);
}

static int admit(struct op *op, const struct storage_node *applicant,
                 const struct node_status *status)
{
    struct storage_node known;
    int is_known = check_applicant(op, applicant, &known);
    int r = MIN(is_known, 0) ?: begin_cluster(op);

    r = r ?: store(op->db, applicant, is_known ? &known : NULL, &status->history);
    int freshness = r ?: freshness_check(op->db, status->id, &status->history, false);
    if (freshness == FRESHNESS_FOREIGN)
        return refuse(op, "in_use", "The node belongs to another catalog.");
    r = MIN(freshness, 0)
            ?: report_record(op->db, status,
                             freshness == FRESHNESS_CURRENT ? NULL : NODE_MISMATCHED);
    /* Its address may have changed, which its heartbeat has to notice. */
    op->service->recheck_count += r == 0 && is_known;
    return r ?: !is_known;
}

int node_join(struct op *op, const struct storage_node *applicant)
{
    AUTO(node_status_done) struct node_status status = {0};
    struct catalog_header header;
    struct storage_node known;
    int r = node_offer_join(op, &header) ?: check_applicant(op, applicant, &known);

    r = MIN(r, 0) ?: op_end(op, 0) ?: call_applicant(op, applicant, &status);
    return r ?: op_begin(op) ?: admit(op, applicant, &status);
}
