#include "api/recovery/adopt.h"

#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/header.h"
#include "api/catalog/hosts.h"
#include "api/catalog/inventory.h"
#include "api/catalog/outbox.h"
#include "api/catalog/policies.h"
#include "api/catalog/pool_settings.h"
#include "api/catalog/run_time.h"
#include "api/catalog/sessions.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/tokens.h"
#include "api/catalog/volumes.h"
#include "api/core/move_steps.h"
#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/recovery/node_inventory.h"

struct run {
    struct adoption_options options;
    const json_t *nodes;
    struct adoption_report *report;
};

/* The first part clears away all that the node knows better. The second makes it anew from the
 * node's messages, in an order that lets each row refer to earlier ones. */
static int (*const steps[])(struct sql_db *db, const struct adoption *adoption) = {
    moves_end_for_adoption,
    inventory_drop_superseded,
    outbox_drop_superseded,
    header_adopt,
    outbox_release_duplicates,
    inventory_drop_released,
    outbox_make_way_for_adoption,
    attachments_make_way_for_adoption,
    sessions_make_way_for_adoption,
    volumes_make_way_for_adoption,

    policies_adopt,
    pool_settings_adopt,
    tenants_adopt,
    volumes_adopt,
    subscriptions_adopt,
    hosts_adopt,
    sessions_adopt,
    attachments_adopt,
    hosts_adopt_tenants,
    nodes_end_adoption,
    outbox_add_unknown,
};

/* After this, nothing changes on the node until the catalog has caught up. */
static int freeze_node(struct op *op, struct adoption *adoption)
{
    json_auto_t *before = NULL, *order = NULL, *status = NULL;
    struct catalog_header header;
    int r = inventory_ask(op, adoption->node_id, "GET", "/v1/node", NULL, &before)
                ?: catalog_read(op->catalog, header_load(db, &header));

    if (r != 0)
        return r;
    adoption->restores =
        MAX(header.restores, (uint64_t)json_integer_value(json_object_get(before, "restores"))) + 1;
    order = json_pack("{ss sI}", "epoch", header.epoch, "restores", (json_int_t)adoption->restores);
    r = order ? inventory_ask(op, adoption->node_id, "POST", "/v1/restores", order, &status)
              : -ENOMEM;
    adoption->generation = json_integer_value(json_object_get(status, "generation"));
    return r;
}

/* A node without records cannot tell a deleted volume from a pool that is not where it was. */
static int require_all_data(struct op *op, const char *node_id)
{
    struct missing_data missing;
    int r = inventory_find_missing_data(op->db, node_id, &missing);

    if (r < 0)
        return ignore_missing(r);
    return refuse(
        op, "data_missing",
        "The pool '%s' lacks the data of %" PRIu64 " volumes or snapshots, such as %s. "
        "Check that the node has all its pools, under their old names. If these have been "
        "deleted or are lost, repeat with 'drop_missing'.",
        missing.pool, missing.count, missing.example_id);
}

static int rewrite_catalog(struct op *op, const struct adoption *adoption,
                           struct adoption_report *report)
{
    uint64_t before = 0, added = 0, after = 0, none;
    int r = inventory_count(op->db, &before, &added);

    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(steps); i++)
        r = steps[i](op->db, adoption);
    if (r == 0 && op->is_cluster)
        r = node_shares_start_afresh(op->db, adoption->node_id);
    r = r ?: inventory_clear(op->db) ?: space_recount(op->db);
    r = r ?: inventory_count(op->db, &after, &none);
    report->added += added;
    report->removed += before + added - after;
    return r;
}

static int count_pending(struct sql_db *db, struct adoption_report *report)
{
    json_auto_t *nodes = NULL;
    int r = nodes_list(db, NODES_UNADOPTED, &nodes);

    report->pending_nodes = json_array_size(nodes);
    return r;
}

/* The nodes know nothing of tokens, so any that were revoked since the backup would work again. */
static int mark_current(struct sql_db *db, const struct run *run)
{
    struct catalog_header header;
    int r = header_load(db, &header);

    if (r == 0 && header.is_outdated && !run->options.keeps_tokens)
        r = tokens_remove_issued(db);
    run->report->revoked_tokens = MAX(r, 0);
    r = MIN(r, 0) ?: header_set_outdated(db, false) ?: header_mark_verified(db);
    r = r ?: admission_recount(db, NULL) ?: outbox_count(db, &run->report->resent);
    return r ?: count_pending(db, run->report);
}

static int adopt_node(struct op *op, const struct run *run, const char *node_id, bool is_last)
{
    struct adoption adoption = {.node_id = node_id};
    int r = freeze_node(op, &adoption) ?: inventory_take(op, node_id);

    r = r ?: op_begin(op) ?: inventory_require_whole(op);
    if (r == 0 && !adoption.generation && !run->options.drops_missing)
        r = require_all_data(op, node_id);
    adoption.run_us = run_time_us();
    r = r ?: rewrite_catalog(op, &adoption, run->report);
    if (r == 0 && is_last)
        r = mark_current(op->db, run);
    return op_end(op, r);
}

static int adopt_all(struct op *op, void *context)
{
    const struct run *run = context;
    size_t left = json_array_size(run->nodes);
    int r = op_commit(op);

    for_each_id (node_id, run->nodes)
        r = r ?: adopt_node(op, run, node_id, --left == 0);
    run->report->has_adopted = true;
    return r;
}

int adopt_nodes(struct op *op, struct adoption_options options, struct adoption_report *report)
{
    json_auto_t *nodes = NULL;

    *report = (struct adoption_report){0};
    op->calls.is_adopting = true;
    int r = inventory_select_nodes(op, NODES_TO_ADOPT, &nodes);
    if (r < 0)
        return r;
    if (freshness_read(op->db) != FRESHNESS_OUTDATED && !(op->is_cluster && json_array_size(nodes)))
        return count_pending(op->db, report);
    if (!json_array_size(nodes))
        return refuse(op, "node_unavailable", "No storage node that is to be adopted answers.");
    return op_maintain(op, adopt_all, &(struct run){options, nodes, report});
}
