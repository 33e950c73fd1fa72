#include "api/ops/volume_change.h"

#include <inttypes.h>

#include "api/catalog/outbox.h"
#include "api/catalog/pools.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volume_health.h"
#include "api/catalog/volumes.h"
#include "api/core/pool_space.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/space_accounting.h"
#include "api/core/volume_rules.h"
#include "api/core/warnings.h"

static int begin_growth(struct op *op, const struct volume *old, struct volume *new)
{
    const struct quota_amounts needed = {.of[QUOTA_CAPACITY_BYTES] =
                                             new->size_bytes - old->size_bytes};
    uint64_t added_bytes = needed.of[QUOTA_CAPACITY_BYTES];
    struct node_pool pool;
    struct tenant tenant;

    if (new->size_bytes < old->size_bytes)
        return refuse(op, "size_unsupported",
                      "The volume has %" PRIu64 " bytes, and cannot shrink.", old->size_bytes);
    new->state = VOLUME_GROWING;
    TEXT_SET(new->last_failure, NULL);
    int r =
        tenants_load(op->db, old->tenant_id, &tenant) ?: space_require_quota(op, &tenant, &needed);
    r = r ?: pool_load(op, old->node_id, old->pool, &pool);
    r = r ?: pool_require_space(op, &pool, new, added_bytes);
    r = r ?: volumes_save_before_growth(op->db, old->id);
    return r ?: space_charge(op->db, old, 0, added_bytes);
}

/* Without an answer the change may have taken effect, so only a refusal takes it back. */
static int push_undoable(struct op *op, const char *id)
{
    struct volume now;

    op_claim(op, id);
    int r = settings_commit_and_push(op, id);
    if (push_was_refused(r))
        push_undo(&op->calls, id);
    if (r == -EINPROGRESS)
        r = op_begin(op);
    if (r == 0 && volumes_load_stored(op->db, id, &now) == 0 && *now.last_failure)
        return node_fail(&op->calls);
    return r;
}

int volume_change(struct op *op, const struct volume *old, struct volume *new)
{
    bool grows = new->size_bytes != old->size_bytes;
    int r = settings_find_policy(op, &new->qos) ?: op_require_node(op, old->node_id);

    if (r == 0 && grows)
        r = begin_growth(op, old, new);
    r = r ?: volume_require_free_name(op, new) ?: volumes_update(op->db, old, new);
    r = r ?: subscriptions_follow_volume(op->db, old->id);
    r = r ?: outbox_add(op->db, old->node_id, old->id);
    if (r == 0 && !(qos_settings_are_empty(&old->qos) && qos_settings_are_empty(&new->qos)))
        r = admission_check_tenant(op, old->tenant_id);
    r = MIN(r, 0) ?: grows ? push_undoable(op, old->id) : settings_commit_and_push(op, old->id);
    if (r == 0 && !qos_settings_are_equal(&old->qos, &new->qos))
        r = warn_of_nvme_wait(op, old->id, NVME_LIMITS_CHANGED);
    return r ?: warn_of_shared_session(op, old->id);
}

static int require_together(struct op *op, const struct volume *snapshot,
                            const struct node_pool *pool)
{
    struct node_pool of_snapshot;
    int r = text_equals(snapshot->node_id, pool->node_id)
                ? pools_load(op->db, snapshot->node_id, snapshot->pool, &of_snapshot)
                : -ENOENT;

    if (r == -ENOENT || (r == 0 && !text_equals(of_snapshot.shared_id, pool->shared_id)))
        return refuse(
            op, "not_supported",
            "The volume has moved away from the snapshot '%s'. Move that too, with no target.",
            snapshot->name);
    return r;
}

static int begin_rollback(struct op *op, const char *id, const struct volume *snapshot)
{
    struct node_pool pool;
    struct volume old;
    int r = volume_load_available(op, id, "rolled back", &old) ?: volume_require_detached(op, id);

    r = r ?: volume_require_unread(op, id, "rolled back");
    r = r ?: pool_load(op, old.node_id, old.pool, &pool) ?: pool_require_present(op, &pool);
    r = r ?: require_together(op, snapshot, &pool);
    if (r != 0)
        return r;
    bool is_copy =
        !pool_copies_instantly(&pool, old.thick) || !text_equals(snapshot->pool, old.pool);
    struct volume new = old;
    new.state = VOLUME_ROLLING_BACK;
    new.percent = is_copy ? 0 : COUNT_UNSET;
    new.revision++;
    TEXT_SET(new.fill_from, snapshot->id);
    TEXT_SET(new.last_failure, NULL);
    r = is_copy ? volume_require_copy_slot(op, old.tenant_id) : 0;
    return r ?: volumes_update(op->db, &old, &new) ?: outbox_add(op->db, old.node_id, id);
}

int volume_roll_back(struct op *op, const char *id, const char *snapshot_id)
{
    struct volume snapshot, volume;
    int r = volume_load_available(op, snapshot_id, "copied", &snapshot);

    if (r == 0 && !text_equals(snapshot.source_id, id))
        return refuse(op, "invalid_request",
                      "The snapshot '%s' is of another volume. Make a new volume from it.",
                      snapshot.name);
    r = r ?: volumes_load_stored(op->db, id, &volume);
    /* A repeat finds the rollback under way. */
    if (r != 0 || text_equals(volume.fill_from, snapshot_id))
        return r;
    return begin_rollback(op, id, &snapshot) ?: push_undoable(op, id);
}

/* It has to be detached, since what a host has cached of it may no longer be true. */
int volume_clear_failure(struct op *op, const char *id)
{
    struct volume volume;
    char path[64];
    int r = volume_require_detached(op, id) ?: volumes_load_stored(op->db, id, &volume);

    snprintf(path, sizeof(path), "/v1/volumes/%s/failure", id);
    r = r ?: volume_require_unlost(op, &volume) ?: op_commit(op);
    r = r ?: node_call(&op->calls, volume.node_id, "DELETE", path, NULL, NULL);
    return r ?: op_begin(op) ?: volume_health_forget(op->db, id);
}
