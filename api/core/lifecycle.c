#include "api/core/lifecycle.h"

#include "api/catalog/attachments.h"
#include "api/catalog/hosts.h"
#include "api/catalog/metering.h"
#include "api/catalog/pool_settings.h"
#include "api/catalog/sessions.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "api/core/move_steps.h"
#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"

static struct volume without_copy(struct volume volume)
{
    TEXT_SET(volume.fill_from, NULL);
    volume.percent = COUNT_UNSET;
    return volume;
}

int lifecycle_note_progress(struct sql_db *db, const char *id, int percent)
{
    struct volume old;
    int r = volumes_load_stored(db, id, &old);

    if (r < 0 || !*old.fill_from)
        return ignore_missing(r);
    struct volume new = old;
    new.percent = percent;
    return volumes_update(db, &old, &new);
}

static int confirm_volume(struct sql_db *db, const char *id)
{
    const unsigned ends_by_confirmation = STATE(VOLUME_CREATING) | STATE(VOLUME_AVAILABLE) |
                                          STATE(VOLUME_GROWING) | STATE(VOLUME_ROLLING_BACK);
    struct volume old;
    int r = move_end_if_copied(db, id) ?: volumes_end_growth(db, id);

    r = r ?: volumes_load_stored(db, id, &old);
    if (r != 0 || !(STATE(old.state) & ends_by_confirmation))
        return r;
    struct volume new = without_copy(old);
    new.state = VOLUME_AVAILABLE;
    return volumes_update(db, &old, &new);
}

static int remove_volume(struct sql_db *db, const char *id)
{
    struct volume volume;
    int r = volumes_load_stored(db, id, &volume) ?: space_release(db, &volume);

    return r ?: volumes_remove(db, id) ?: admission_release(db, volume.tenant_id);
}

static int confirm_session(struct sql_db *db, const char *id)
{
    return sessions_set_state(db, id, SESSION_ACTIVE);
}

int lifecycle_remove_session(struct sql_db *db, const char *id)
{
    struct session session;
    int r = sessions_load(db, id, &session) ?: node_shares_leave(db, &session);

    return r ?: sessions_remove(db, id) ?: hosts_remove_if_unused(db, session.host_id);
}

/* An operator's attach registers the host and allows the tenant only now that it has succeeded. */
static int confirm_attachment(struct sql_db *db, const char *id)
{
    struct attachment attachment;
    int r = attachments_set_state(db, id, ATTACHMENT_ATTACHED);

    r = MIN(r, 0) ?: attachments_load(db, id, &attachment);
    if (r != 0 || !*attachment.host_id)
        return r;
    return hosts_register(db, attachment.host_id)
               ?: hosts_allow(db, attachment.host_id, attachment.tenant_id);
}

static int end_session(struct sql_db *db, const struct attachment *last)
{
    struct session old;
    int r = sessions_load(db, last->session_id, &old);

    if (r < 0)
        return r;
    struct session new = old;
    new.state = SESSION_ENDING;
    TEXT_SET(new.ended_by, last->id);
    return sessions_update(db, &old, &new)
               ?: outbox_add_tombstone(db, old.node_id, old.id, REMOVES_OBJECT);
}

static int remove_attachment(struct sql_db *db, const char *id)
{
    struct attachment attachment;
    int r = attachments_load_stored(db, id, &attachment) ?: attachments_remove(db, id);

    r = r ?: attachments_exist_in_session(db, attachment.session_id);
    return r ?: end_session(db, &attachment);
}

int lifecycle_remove_tenant(struct sql_db *db, const char *id)
{
    return metering_note_deletion(db, id) ?: tenants_remove(db, id) ?: subscriptions_end(db, id);
}

/* What follows when the node has confirmed an object's state, and its tombstone. */
static const struct {
    int (*confirm)(struct sql_db *db, const char *id);
    int (*remove)(struct sql_db *db, const char *id);
} effects[KIND_COUNT] = {
    [KIND_VOLUME] = {confirm_volume, remove_volume},
    [KIND_SNAPSHOT] = {confirm_volume, remove_volume},
    [KIND_SESSION] = {confirm_session, lifecycle_remove_session},
    [KIND_ATTACHMENT] = {confirm_attachment, remove_attachment},
    [KIND_POOL_SETTINGS] = {pool_settings_end_abandoning, NULL},
};

int lifecycle_confirm(struct sql_db *db, const struct change *change, const json_t *reply)
{
    const char *id = change->object_id;
    enum object_kind kind = kind_of(id);
    int (*effect)(struct sql_db *, const char *) =
        change->deleted ? effects[kind].remove : effects[kind].confirm;
    int r = outbox_remove(db, change);

    if (r > 0 && kind == KIND_TENANT)
        return node_shares_confirm(db, id, change->node_id, json_object_get(reply, "demand"));
    /* The catalog may lack the object, since a check gives tombstones to what only the node has. */
    if (r > 0 && effect && change->scope == REMOVES_OBJECT)
        r = ignore_missing(effect(db, id));
    return MIN(r, 0);
}

static int delete_volume(struct sql_db *db, const char *id)
{
    struct volume old;
    int r = move_end(db, id, NULL) ?: volumes_load_stored(db, id, &old);

    if (r != 0 || old.state == VOLUME_DELETING)
        return r;
    struct volume new = without_copy(old);
    new.state = VOLUME_DELETING;
    return volumes_update(db, &old, &new)
               ?: outbox_add_tombstone(db, old.node_id, id, REMOVES_OBJECT);
}

static int delete_attachment(struct sql_db *db, const char *id)
{
    struct attachment attachment;
    int r = attachments_set_state(db, id, ATTACHMENT_DETACHING);

    if (r <= 0)
        return r;
    return attachments_load(db, id, &attachment)
               ?: outbox_add_tombstone(db, attachment.node_id, id, REMOVES_OBJECT);
}

int lifecycle_delete(struct sql_db *db, const char *id)
{
    return ignore_missing(kind_of(id) == KIND_ATTACHMENT ? delete_attachment(db, id)
                                                         : delete_volume(db, id));
}

/* The creation may have reached the node, so it needs a tombstone. The volume gives up its name and
 * its charge at once. */
static int undo_creation(struct sql_db *db, const struct volume *old)
{
    struct volume new = *old;

    TEXT_SET(new.name, NULL);
    TEXT_SET(new.qos.policy_id, NULL);
    return space_release(db, old) ?: volumes_update(db, old, &new) ?: delete_volume(db, old->id);
}

static int undo_growth(struct sql_db *db, const struct volume *volume)
{
    int64_t added_bytes = volume->size_bytes - volume->bytes_before_growth;
    int r =
        space_charge(db, volume, 0, -added_bytes) ?: volumes_restore_from_growth(db, volume->id);

    return r ?: admission_recount(db, volume->tenant_id);
}

/* The state stays until the node has confirmed the undo. After that, no late message can roll back
 * what has been written since. */
static int undo_change(struct sql_db *db, const struct volume *old, const char *code)
{
    struct volume new = without_copy(*old);

    TEXT_SET(new.last_failure, code);
    int r = volumes_update(db, old, &new);
    if (r == 0 && old->bytes_before_growth)
        r = undo_growth(db, old);
    return r ?: outbox_add(db, old->node_id, old->id);
}

static int undo_attach(struct sql_db *db, const char *id)
{
    struct attachment attachment;
    int r = attachments_load_stored(db, id, &attachment);

    if (r < 0 || attachment.state != ATTACHMENT_ATTACHING)
        return ignore_missing(r);
    return delete_attachment(db, id) ?: 1;
}

int lifecycle_undo(struct sql_db *db, const char *id, const char *code)
{
    struct volume volume;

    if (kind_of(id) == KIND_ATTACHMENT)
        return undo_attach(db, id);
    int r = volumes_load(db, id, &volume);
    if (r < 0)
        return ignore_missing(r);
    if (volume.state == VOLUME_CREATING)
        return undo_creation(db, &volume) ?: 1;
    if ((volume.state == VOLUME_GROWING || volume.state == VOLUME_ROLLING_BACK) &&
        !*volume.last_failure)
        return undo_change(db, &volume, code) ?: 1;
    return 0;
}
