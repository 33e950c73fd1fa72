#include "api/ops/detach.h"

#include "api/catalog/attachments.h"
#include "api/catalog/sessions.h"
#include "api/core/lifecycle.h"
#include "api/core/push.h"

static int await_fence(struct op *op, const char *id)
{
    int r = push_object(&op->calls, id) ?: push_session_end(&op->calls, id);

    if (r >= 0 || !op_was_refused(op))
        return r;
    op->goes_on = true;
    return refuse(op, op->problem->code,
                  "The detach is not confirmed yet, and goes on in the background. %.300s",
                  op->problem->detail.text);
}

/* The attachment is gone, but the detach is complete only once the session that it ended is too. */
static int finish_detach(struct op *op, const char *tenant_id, const char *id)
{
    struct session session = {0};
    int r = sessions_load_ended_by(op->db, id, &session);

    if (r == 0 && text_equals(session.tenant_id, tenant_id))
        return op_commit(op) ?: await_fence(op, id);
    r = r ?: op_require_owner(op, KIND_ATTACHMENT, session.tenant_id, tenant_id);
    return ignore_missing(r) ?: op_require_current_catalog(op);
}

/* A wrong ID or a wrong parent is refused, since success would tell the caller that the attachment
 * is fenced. */
int attachment_detach(struct op *op, const char *tenant_id, const char *volume_id, const char *id)
{
    struct attachment attachment;

    if (kind_of(id) != KIND_ATTACHMENT)
        return refuse(op, "invalid_request",
                      "Name the attachment by its ID, which starts with att_.");
    int r = attachments_load(op->db, id, &attachment);
    if (r < 0)
        return r == -ENOENT ? finish_detach(op, tenant_id, id) : r;
    if (!text_equals(attachment.tenant_id, tenant_id))
        return op_require_owner(op, KIND_ATTACHMENT, attachment.tenant_id, tenant_id)
                   ?: op_require_current_catalog(op);
    if (!text_equals(attachment.volume_id, volume_id))
        return refuse(op, "invalid_request",
                      "The attachment belongs to another of the tenant's volumes.");
    return lifecycle_delete(op->db, id) ?: op_commit(op) ?: await_fence(op, id);
}

int volume_detach(struct op *op, const char *volume_id, const char *host)
{
    json_auto_t *ids = NULL;
    int r = attachments_list_of_volume(op->db, volume_id, host, &ids);

    if (r == 0 && !json_array_size(ids))
        return op_require_current_catalog(op);
    r = r ?: ids_apply(op->db, ids, lifecycle_delete) ?: op_commit(op);
    for_each_id (id, ids)
        r = r ?: await_fence(op, id);
    return r;
}
