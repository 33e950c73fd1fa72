#include "api/ops/volume_delete.h"

#include "api/catalog/moves.h"
#include "api/catalog/run_time.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/core/settings.h"
#include "api/core/volume_rules.h"

static int delete_for_good(struct op *op, const char *id)
{
    return lifecycle_delete(op->db, id) ?: op_commit(op) ?: push_object(&op->calls, id);
}

static int keep_deleted(struct op *op, const char *id, uint64_t seconds)
{
    struct volume old;
    int r = volume_load_available(op, id, "deleted without 'purge'", &old);

    if (r < 0)
        return r;
    struct volume new = old;
    new.state = VOLUME_DELETED;
    TEXT_SET(new.deleted_name, old.name);
    TEXT_SET(new.name, NULL);
    new.deleted_at = time(NULL);
    new.purge_at = new.deleted_at + (int64_t)seconds;
    new.purge_run_us = run_time_us() + (int64_t)seconds *US_PER_SECOND;
    r = volumes_update(op->db, &old, &new) ?: outbox_add(op->db, old.node_id, id);
    return r ?: op_commit(op) ?: push_object(&op->calls, id);
}

/* A volume that was never finished, or is lost, has nothing to keep. */
static int find_time_to_keep(struct op *op, const char *id, uint64_t *seconds)
{
    const unsigned unkept = STATE(VOLUME_CREATING) | STATE(VOLUME_DELETING) | STATE(VOLUME_LOST);
    struct volume volume;
    struct tenant tenant;
    int r =
        volumes_load_stored(op->db, id, &volume) ?: tenants_load(op->db, volume.tenant_id, &tenant);

    if (r == 0 && !(STATE(volume.state) & unkept))
        *seconds = tenant.keep_deleted_seconds == COUNT_UNSET
                       ? op->service->settings->keep_deleted_seconds
                       : tenant.keep_deleted_seconds;
    return r;
}

int volume_delete(struct op *op, const char *id, bool purges)
{
    uint64_t seconds = 0;
    int r = volume_require_detached(op, id) ?: volume_require_unread(op, id, "deleted");

    if (r == 0 && !purges && kind_of(id) == KIND_VOLUME)
        r = find_time_to_keep(op, id, &seconds);
    return r ?: seconds ? keep_deleted(op, id, seconds) : delete_for_good(op, id);
}

int volume_delete_missing(struct op *op, const char *tenant_id, enum object_kind kind,
                          const char *name, bool purges)
{
    struct volume volume = {0};
    int r = ignore_missing(volumes_load_stored(op->db, name, &volume));

    if (r == 0 && purges && *volume.deleted_name && text_equals(volume.tenant_id, tenant_id)) {
        TEXT_SET(op->subject.volume_id, volume.id);
        return delete_for_good(op, volume.id);
    }
    if (r == 0 && (volume.is_charged || *volume.name))
        r = op_require_owner(op, kind, volume.tenant_id, tenant_id);
    return r ?: op_require_current_catalog(op);
}

int volume_purge(struct op *op, const char *tenant_id, const char *id)
{
    char found[ID_SIZE];

    /* Success would say that it is gone, but several deleted volumes can have had one name. */
    if (kind_of(id) != KIND_VOLUME)
        return refuse(op, "invalid_request",
                      "Name the deleted volume by its ID, which starts with vol_.");
    int r = volumes_find(op->db, tenant_id, KIND_VOLUME, id, found);
    if (r == 0)
        return refuse(op, "in_use", "The volume is not a deleted one. Nothing was done.");
    return ignore_missing(r) ?: volume_delete_missing(op, tenant_id, KIND_VOLUME, id, true);
}

/* A repeat finds it restored. */
static bool is_restorable(const struct volume *volume, const char *tenant_id, const char *name)
{
    return text_equals(volume->tenant_id, tenant_id) && kind_of(volume->id) == KIND_VOLUME &&
           (volume->state == VOLUME_DELETED ||
            (volume->state == VOLUME_AVAILABLE && (!name || text_equals(volume->name, name))));
}

int volume_restore(struct op *op, const char *tenant_id, const char *id, const char *name)
{
    struct volume old;
    struct move move;
    int r = volumes_load_stored(op->db, id, &old);

    if (r < 0 || !is_restorable(&old, tenant_id, name))
        return refuse_if_missing(op, r ?: -ENOENT, "deleted volume", id);
    TEXT_SET(op->subject.volume_id, id);
    /* A drain moves deleted volumes too. */
    r = moves_load(op->db, id, &move);
    struct volume new = old;
    new.state = r == 0 ? VOLUME_MOVING : VOLUME_AVAILABLE;
    TEXT_SET(new.name, name ?: text_if_any(old.deleted_name) ?: old.name);
    TEXT_SET(new.deleted_name, NULL);
    new.deleted_at = new.purge_at = 0;
    new.purge_run_us = 0;
    r = ignore_missing(r) ?: volume_require_free_name(op, &new) ?: op_require_node(op, old.node_id);
    r = r ?: volumes_update(op->db, &old, &new) ?: outbox_add(op->db, old.node_id, id);
    return r ?: settings_commit_and_push(op, id);
}
