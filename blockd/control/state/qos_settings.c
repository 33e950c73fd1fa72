#include "blockd/control/state/qos_settings.h"

#include "blockd/control/state/schema.h"
#include "blockd/control/state/tenants.h"
#include "common/index.h"
#include "quota/qos_json.h"

int volume_apply_qos_locked(struct node *node, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct volume *volume = index_find(&node->volumes, id);
    struct qos qos;

    if (!volume || !volume->tenant)
        return 0;
    int r = sql_get(node->db, &row,
                    "SELECT p.qos, v.qos, size_bytes FROM volumes v"
                    " LEFT JOIN policies p ON p.id = policy WHERE v.id = $1",
                    SQL_TEXT(id));
    if (r == 0)
        r = qos_from_row(row, &qos);
    if (r < 0)
        return r;
    THROTTLE_LOCKED(&node->throttle);
    qos_volume_configure(&volume->qos, &qos, monotonic_ns());
    return 0;
}

int volume_enter_scheduler_locked(struct node *node, struct volume *volume, struct tenant *tenant)
{
    if (volume->tenant)
        return volume->tenant == tenant ? 0 : -EXDEV;
    struct throttle *throttle = throttle_lock(&node->throttle);
    int r =
        qos_volume_add(&volume->qos, pool_scheduler(volume->slot), &tenant->qos, monotonic_ns());
    throttle_unlock(&throttle);
    if (r < 0)
        return r;
    volume->tenant = tenant;
    tenant->references++;
    list_append(&tenant->volumes, &volume->tenant_link);
    return volume_apply_qos_locked(node, volume->id);
}

void volume_leave_scheduler_locked(struct node *node, struct volume *volume)
{
    if (!volume->tenant)
        return;
    THROTTLE_LOCKED(&node->throttle);
    qos_volume_remove(&volume->qos, monotonic_ns());
    list_remove(&volume->tenant_link);
    tenant_release_locked(node, volume->tenant);
    volume->tenant = NULL;
}

static int pool_apply_locked(struct node *node, const char *name)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    const struct pool_slot *slot = pools_find_slot(node, name);
    struct qos_capacity capacity;
    int r = sql_get(node->db, &row, "SELECT capacity FROM pools WHERE name = $1", SQL_TEXT(name));

    if (r == 0)
        r = qos_parse_capacity(sql_text(row, 0), &capacity);
    if (r < 0 || !slot)
        return r;
    THROTTLE_LOCKED(&node->throttle);
    qos_pool_configure(pool_scheduler(slot), &capacity, monotonic_ns());
    return 0;
}

/* Calls `apply` for each ID or name that `sql` selects. `value` is bound to $1. */
static int apply_each_locked(struct node *node, int (*apply)(struct node *, const char *),
                             const char *sql, const char *value)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row, sql, SQL_TEXT(value));

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = apply(node, sql_text(row, 0));
    return r;
}

int policy_put(struct node *node, const struct change *change, const struct qos *qos)
{
    char text[QOS_TEXT_SIZE];
    int r = qos_format(text, qos_to_json(qos));
    NODE_LOCKED(node);

    if (r == 0 && change->deleted)
        r = change_commit_locked(node, change, "DELETE FROM policies WHERE id = $1",
                                 SQL_TEXT(change->id));
    else if (r == 0)
        r = change_commit_locked(node, change, "REPLACE INTO policies (id, qos) VALUES ($1, $2)",
                                 SQL_TEXT(change->id), SQL_TEXT(text));
    if (r == 0)
        r = apply_each_locked(node, tenant_apply_locked, "SELECT id FROM tenants WHERE policy = $1",
                              change->id);
    if (r == 0)
        r = apply_each_locked(node, volume_apply_qos_locked,
                              "SELECT volume FROM attachments CROSS JOIN volumes v ON v.id = volume"
                              " WHERE policy = $1",
                              change->id);
    return r;
}

int pool_put(struct node *node, const struct change *change, const char *name,
             const struct qos_capacity *capacity)
{
    char text[QOS_TEXT_SIZE];
    int r = qos_format(text, qos_capacity_to_json(capacity));
    NODE_LOCKED(node);

    if (r == 0)
        r = change_commit_locked(node, change,
                                 "REPLACE INTO pools (name, capacity) VALUES ($1, $2)",
                                 SQL_TEXT(name), SQL_TEXT(text));
    return r < 0 ? r : pool_apply_locked(node, name);
}

int qos_settings_load(struct node *node)
{
    NODE_LOCKED(node);
    int r =
        apply_each_locked(node, pool_apply_locked, "SELECT name FROM pools WHERE $1 IS NULL", NULL);

    return r < 0 ? r
                 : apply_each_locked(node, tenant_apply_locked,
                                     "SELECT id FROM tenants WHERE $1 IS NULL", NULL);
}
