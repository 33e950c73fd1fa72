#include "api/core/session_slots.h"

#include "api/catalog/outbox.h"
#include "api/catalog/sessions.h"
#include "api/core/node_shares.h"

enum {
    ATTACHMENTS_PER_SESSION_MAX = 1024
};

static int add_session(struct op *op, struct session *session)
{
    kind_new_id(KIND_SESSION, session->id);
    int r = sessions_insert(op->db, session);
    if (r == 0 && op->is_cluster)
        r = node_shares_enter(op->db, session);
    return r ?: outbox_add(op->db, session->node_id, session->id);
}

int session_take_slot(struct op *op, const struct node_pool *pool, struct attachment *attachment)
{
    struct session session = {.protocol = attachment->protocol,
                              .dedicated = attachment->dedicated,
                              .secret_generation = 1,
                              .created_at = time(NULL)};

    TEXT_SET(session.tenant_id, attachment->tenant_id);
    TEXT_SET(session.host_id, attachment->host_id);
    TEXT_SET(session.node_id, pool->node_id);
    TEXT_SET(session.shared_pool, pool_is_shared(pool) ? pool->name : NULL);
    int r = session.dedicated ? -ENOENT : sessions_find_shared(op->db, &session, session.id);
    if (r == -ENOENT)
        r = add_session(op, &session);
    TEXT_SET(attachment->session_id, session.id);
    r = r
            ?: sessions_take_device_id(op->db, session.id, ATTACHMENTS_PER_SESSION_MAX,
                                       &attachment->device_id);
    if (r == -ENOENT)
        return refuse(op, "limit_reached",
                      "The tenant's session on this host has reached its limit of %d attachments, "
                      "or has used up its device IDs. Set 'dedicated' to get another session.",
                      ATTACHMENTS_PER_SESSION_MAX);
    return r;
}
