#include "api/core/failover.h"

#include "api/catalog/attachments.h"
#include "api/catalog/audit.h"
#include "api/catalog/moves.h"
#include "api/catalog/pools.h"
#include "api/catalog/sessions.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/session_slots.h"
#include "api/core/space_accounting.h"

struct failover {
    struct op *op;
    const char *tenant_id, *from_id;
    const struct node_pool *to;
};

static int tell_new_node(const struct failover *failover, const char *id, bool is_ending)
{
    struct sql_db *db = failover->op->db;

    return is_ending ? outbox_add_tombstone(db, failover->to->node_id, id, REMOVES_OBJECT)
                     : outbox_add(db, failover->to->node_id, id);
}

/* An attachment that is being detached goes too, since its fence now needs the new node to have
 * taken the volume. */
static int move_attachment(const struct failover *failover, const char *id)
{
    struct op *op = failover->op;
    struct attachment old;
    int r = attachments_load(op->db, id, &old);

    if (r < 0)
        return r;
    struct attachment new = old;
    r = session_take_slot(op, failover->to, &new);
    if (r < 0 && op_was_refused(op)) { /* the shared session is full */
        new.dedicated = true;
        r = session_take_slot(op, failover->to, &new);
    }
    op_clear_problem(op);
    r = r ?: attachments_update(op->db, &old, &new);
    r = r ?: outbox_withdraw(op->db, failover->from_id, id);
    return r ?: tell_new_node(failover, id, old.state == ATTACHMENT_DETACHING);
}

/* A move that is being copied out of the volume reads from the new node from now on. */
static int redirect_move(struct sql_db *db, const char *volume_id, const char *node_id)
{
    struct move old;
    int r = moves_load(db, volume_id, &old);

    if (r < 0 || old.is_copied)
        return ignore_missing(r);
    struct move new = old;
    TEXT_SET(new.from_node_id, node_id);
    return moves_update(db, &old, &new);
}

static int move_volume(const struct failover *failover, const char *id)
{
    const struct node_pool *to = failover->to;
    struct sql_db *db = failover->op->db;
    json_auto_t *attachments = NULL;
    struct volume volume = {0};
    int r = volumes_load_stored(db, id, &volume) ?: redirect_move(db, id, to->node_id);

    r = r ?: outbox_add_tombstone(db, failover->from_id, id, REMOVES_RECORD);
    r = r ?: space_relocate(db, id, to->node_id, to->name) ?: subscriptions_follow_volume(db, id);
    r = r ?: tell_new_node(failover, id, volume.state == VOLUME_DELETING);
    r = r ?: attachments_list_of_volume(db, id, NULL, &attachments);
    for_each_id (attachment_id, attachments)
        r = r ?: move_attachment(failover, attachment_id);
    return r;
}

static int move_all(const struct failover *failover, const json_t *ids)
{
    int r = 0;

    for_each_id (id, ids)
        r = r ?: move_volume(failover, id);
    return r ?: admission_recount(failover->op->db, failover->tenant_id);
}

int failover_volume(struct op *op, const struct volume *volume, const struct node_pool *to)
{
    json_auto_t *ids = NULL;
    int r = failover_list_family(op->db, volume, &ids) ?: outbox_has_removals(op->db, to->node_id);

    if (r > 0)
        return refuse(op, "operation_in_progress",
                      "One of its snapshots is being cloned, or the node is still tidying up after "
                      "a move. Repeat the request later.");
    return r ?: move_all(&(struct failover){op, volume->tenant_id, volume->node_id, to}, ids);
}

int failover_group(struct op *op, const struct failover_group *group, const char *to_id)
{
    struct sql_db *db = op->db;
    json_auto_t *sessions = NULL, *volumes = NULL;
    struct node_pool to;
    int r = pools_load(db, to_id, group->pool, &to) ?: failover_list_volumes(db, group, &volumes);

    r = r ?: sessions_list_in_pool(db, group->tenant_id, group->node_id, group->pool, &sessions);
    for_each_id (id, sessions)
        r = r ?: outbox_add_tombstone(db, group->node_id, id, REMOVES_RECORD);
    r = r ?: move_all(&(struct failover){op, group->tenant_id, group->node_id, &to}, volumes);
    r = r ?: ids_apply(db, sessions, lifecycle_remove_session);
    r = r ?: node_shares_reconsider(db, group->tenant_id);
    return r ?: audit_record_own(db, "handover", group->tenant_id, NULL);
}
