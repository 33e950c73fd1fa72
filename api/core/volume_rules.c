#include "api/core/volume_rules.h"

#include "api/catalog/attachments.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"

enum {
    COPIES_PER_TENANT_MAX = 16
};

int volume_require_unlost(struct op *op, const struct volume *volume)
{
    if (volume->state != VOLUME_LOST)
        return 0;
    return refuse(op, "volume_lost",
                  "The %s '%s' has been lost with its pool or its storage node. It can only be "
                  "detached and deleted.",
                  volume->kind, volume->name);
}

int volume_load_available(struct op *op, const char *id, const char *action, struct volume *volume)
{
    int r = volumes_load(op->db, id, volume) ?: volume_require_unlost(op, volume);

    if (r == 0 && volume->state != VOLUME_AVAILABLE)
        return refuse(op, "operation_in_progress", "The %s's state is '%s', so it cannot be %s.",
                      volume->kind, volume_state_names[volume->state], action);
    return r;
}

int volume_require_unfailed(struct op *op, const struct volume *volume)
{
    if (!volume->has_failed)
        return 0;
    return refuse(op, "volume_failed",
                  "The volume has failed, and may have lost writes. Detach it everywhere; if it "
                  "then stays failed, the operator must clear the failure.");
}

int volume_require_unread(struct op *op, const char *id, const char *action)
{
    struct volume copy;
    int r = volumes_load_copy_of(op->db, id, &copy);

    if (r < 0)
        return ignore_missing(r);
    return refuse(op, "operation_in_progress",
                  "The %s is being copied into the %s '%s', and cannot be %s until that is done.",
                  kind_name(kind_of(id)), copy.kind, copy.name, action);
}

int volume_require_detached(struct op *op, const char *id)
{
    AUTO(records_done) struct records attachments = {0};
    struct attachment attachment;
    int r = attachments_select_of_volume(op->db, id, false, &attachments)
                ?: records_next(&attachments, &attachment);

    if (r <= 0)
        return r;
    return refuse(op, "in_use", "The volume is in use by %s. Detach it first.",
                  attachment_user(&attachment).text);
}

int volume_require_free_name(struct op *op, const struct volume *volume)
{
    char id[ID_SIZE];
    int r = volumes_find(op->db, volume->tenant_id, kind_of(volume->id), volume->name, id);

    if (r < 0 || text_equals(id, volume->id))
        return ignore_missing(r);
    return refuse(op, "name_taken", "Another %s has the name '%s'.", volume->kind, volume->name);
}

int volume_require_copy_slot(struct op *op, const char *tenant_id)
{
    uint64_t count;
    int r = volumes_count_copying(op->db, tenant_id, &count);

    if (r == 0 && count >= COPIES_PER_TENANT_MAX)
        return refuse(op, "limit_reached",
                      "The tenant has %d copies under way. Repeat the request later.",
                      COPIES_PER_TENANT_MAX);
    return r;
}

int tenant_load_unless_deleting(struct op *op, const char *id, struct tenant *tenant)
{
    int r = tenants_load(op->db, id, tenant);

    if (r == 0 && tenant->state == TENANT_DELETING)
        return refuse(op, "operation_in_progress", "The tenant is being deleted.");
    return r;
}
