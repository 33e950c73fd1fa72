#include "api/core/move_steps.h"

#include "api/catalog/moves.h"
#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/volumes.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"

static int arrive(struct sql_db *db, const struct move *move)
{
    const char *id = move->volume_id;
    int r = space_charge_move(db, move, -1) ?: outbox_withdraw(db, move->from_node_id, id);

    r = r ?: space_relocate(db, id, move->to_node_id, move->to_pool);
    r = r ?: admission_recount(db, move->tenant_id) ?: subscriptions_follow_volume(db, id);
    return r ?: outbox_add(db, move->to_node_id, id);
}

int move_advance(struct sql_db *db, const struct move *move, uint64_t end)
{
    struct move further = *move;
    struct volume old;
    int r = volumes_load_stored(db, move->volume_id, &old);

    if (r < 0)
        return r;
    struct volume new = old;
    further.copied_bytes = MAX(move->copied_bytes, end);
    further.is_copied = further.copied_bytes >= move->size_bytes;
    new.percent = (uint64_t)MIN(100.0 * further.copied_bytes / move->size_bytes, 99);
    r = moves_update(db, move, &further) ?: volumes_update(db, &old, &new);
    return r < 0 || !further.is_copied ? r : arrive(db, move) ?: 1;
}

static int end(struct sql_db *db, const struct move *move, const char *failure)
{
    struct volume old;
    int r = space_charge_move(db, move, -1)
                ?: outbox_add_tombstone(db, move->to_node_id, move->id, REMOVES_OBJECT);

    if (r == 0 && !text_equals(move->from_node_id, move->volume_node_id))
        r = outbox_add_tombstone(db, move->from_node_id, move->volume_id, REMOVES_OLD_COPY);
    r = r ?: moves_remove(db, move->id) ?: volumes_load_stored(db, move->volume_id, &old);
    if (r != 0)
        return r;
    struct volume new = old;
    new.percent = COUNT_UNSET;
    new.state = old.state == VOLUME_MOVING ? VOLUME_AVAILABLE : old.state;
    TEXT_SET(new.last_failure, failure ?: old.last_failure);
    return volumes_update(db, &old, &new);
}

int move_end(struct sql_db *db, const char *volume_id, const char *failure)
{
    struct move move;
    int r = moves_load(db, volume_id, &move);

    return r < 0 ? ignore_missing(r) : end(db, &move, failure);
}

int move_end_if_copied(struct sql_db *db, const char *volume_id)
{
    struct move move;
    int r = moves_load(db, volume_id, &move);

    return r < 0 || !move.is_copied ? ignore_missing(r) : end(db, &move, NULL);
}

/* The old data is whole until the target has confirmed. */
static int turn_back(struct sql_db *db, const char *volume_id)
{
    struct move move = {0};
    int r = moves_load(db, volume_id, &move) ?: outbox_withdraw(db, move.to_node_id, volume_id);

    r = r ?: space_relocate(db, volume_id, move.from_node_id, move.from_pool);
    return r ?: outbox_add(db, move.from_node_id, volume_id);
}

int moves_end_for_loss(struct sql_db *db, const char *node_id, const char *pool)
{
    json_auto_t *turning_back = NULL, *ending = NULL;
    int r = moves_prepare_for_loss(db, node_id, pool, &turning_back, &ending)
                ?: ids_apply(db, turning_back, turn_back);

    for_each_id (id, ending)
        r = r ?: move_end(db, id, NULL);
    return r;
}

/* A restored catalog may be wrong about the move, so it does not delete the source's data. A check
 * reports that data. */
static int end_keeping_source(struct sql_db *db, const char *volume_id)
{
    struct move move;
    int r = moves_load(db, volume_id, &move);

    if (r < 0)
        return r;
    TEXT_SET(move.from_node_id, move.volume_node_id);
    return end(db, &move, NULL);
}

int moves_end_for_adoption(struct sql_db *db, const struct adoption *adoption)
{
    json_auto_t *unarrived = NULL, *others = NULL;
    int r = moves_list_unarrived(db, adoption->node_id, &unarrived);

    for_each_id (id, unarrived)
        r = r ?: turn_back(db, id) ?: move_end(db, id, NULL);
    r = r ?: moves_list_adopted(db, adoption->node_id, &others);
    return r ?: ids_apply(db, others, end_keeping_source);
}
