#include "blockd/control/state/tenants.h"

#include <stdio.h>

#include "blockd/control/state/metering.h"
#include "blockd/control/state/schema.h"
#include "common/index.h"
#include "quota/qos_json.h"
#include "quota/shares_json.h"

/* A tenant may connect a burst of this many seconds' worth of --connect-rate. */
enum {
    CONNECT_BURST_SECONDS = 10
};

struct tenant *tenant_get_locked(struct node *node, const char *id)
{
    struct tenant *tenant = index_find(&node->tenants, id);

    if (tenant)
        return tenant;
    tenant = calloc(1, sizeof(*tenant));
    if (!tenant)
        return NULL;
    snprintf(tenant->id, sizeof(tenant->id), "%s", id);
    ledger_init(&tenant->ledger);
    bucket_configure(&tenant->connects, node->options->connects_per_second,
                     CONNECT_BURST_SECONDS * NS_PER_SECOND, monotonic_ns());
    qos_tenant_init(&tenant->qos);
    list_init(&tenant->volumes);
    if (index_add(&node->tenants, tenant) == 0)
        return tenant;
    free(tenant);
    return NULL;
}

static void free_if_gone_locked(struct node *node, struct tenant *tenant)
{
    if (tenant->references || !tenant->is_deleted)
        return;
    index_remove(&node->tenants, tenant);
    free(tenant);
}

void tenant_release_locked(struct node *node, struct tenant *tenant)
{
    tenant->references--;
    free_if_gone_locked(node, tenant);
}

int tenant_apply_locked(struct node *node, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct tenant *tenant = tenant_get_locked(node, id);
    struct qos qos;
    int r = sql_get(node->db, &row,
                    "SELECT p.qos, t.qos, size_bytes, sessions, queue_pairs, memory_regions,"
                    " pinned_bytes, share FROM tenants t LEFT JOIN policies p ON p.id = policy"
                    " WHERE t.id = $1",
                    SQL_TEXT(id));

    if (r == 0)
        r = tenant ? qos_from_row(row, &qos) : -ENOMEM;
    if (r < 0)
        return r;

    const struct share share = share_parse(sql_text(row, 7));
    for (int key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        tenant->ledger.limits.of[key] =
            MIN((uint64_t)sql_int(row, 3 + key - QUOTA_FIRST_OF_NODE), share.quota.of[key]);
    tenant->has_share = *sql_text(row, 7);
    tenant->whole_qos = qos;
    share_apply(&share, &qos);
    THROTTLE_LOCKED(&node->throttle);
    qos_tenant_configure(&tenant->qos, &qos, monotonic_ns());
    return 0;
}

int tenant_put(struct node *node, const struct change *change, const struct tenant_spec *spec)
{
    const uint64_t *limits = spec->limits.of;
    const struct share share = share_from_json(spec->share);
    char qos[QOS_TEXT_SIZE], share_text[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&spec->qos.own))
                ?: qos_format(share_text, share_to_json(&share));
    NODE_LOCKED(node);

    if (r == 0)
        r = change_commit_locked(
            node, change,
            "REPLACE INTO tenants (id, qos, policy, size_bytes, sessions, queue_pairs,"
            " memory_regions, pinned_bytes, share) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            SQL_TEXT(change->id), SQL_TEXT(qos), SQL_TEXT(spec->qos.policy_id),
            SQL_INT(limits[QUOTA_CAPACITY_BYTES]), SQL_INT(limits[QUOTA_SESSIONS]),
            SQL_INT(limits[QUOTA_QUEUE_PAIRS]), SQL_INT(limits[QUOTA_MEMORY_REGIONS]),
            SQL_INT(limits[QUOTA_PINNED_BYTES]), SQL_TEXT(spec->share ? share_text : NULL));
    return r < 0 ? r : tenant_apply_locked(node, change->id);
}

int tenant_delete(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    struct tenant *tenant = index_find(&node->tenants, change->id);
    int r = change_require_unused_locked(node, change, "SELECT 1 FROM sessions WHERE tenant = $1");

    if (r == 0)
        r = metering_store_locked(node, change->id);
    if (r == 0)
        r = change_commit_locked(node, change, "DELETE FROM tenants WHERE id = $1",
                                 SQL_TEXT(change->id));
    if (r == 0 && tenant) {
        tenant->is_deleted = true;
        free_if_gone_locked(node, tenant);
    }
    return r;
}
