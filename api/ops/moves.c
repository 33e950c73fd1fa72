#include "api/ops/moves.h"

#include "api/catalog/moves.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/volumes.h"
#include "api/core/failover.h"
#include "api/core/move_steps.h"
#include "api/core/placement.h"
#include "api/core/pool_space.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/core/volume_rules.h"

struct departure {
    struct volume volume;
    struct node_pool pool;
};

static int check_target(struct op *op, const struct departure *from, const struct node_pool *to)
{
    struct change change;
    int r = outbox_find(op->db, NULL, from->volume.id, &change);

    if (r == -ENOENT)
        r = outbox_find(op->db, to->node_id, from->volume.id, &change);
    if (r == 0)
        return refuse(op, "operation_in_progress",
                      "A storage node has yet to confirm an earlier change of it. Repeat the "
                      "request later.");
    if (r == -ENOENT && pools_share_data(to, &from->pool) &&
        !text_equals(to->name, from->pool.name))
        return refuse(op, "not_supported", "The pools '%s' and '%s' are the same in Ceph.",
                      from->pool.name, to->name);
    return ignore_missing(r);
}

static int try_arrival(struct op *op, const struct volume *volume, const struct node_pool *to)
{
    return space_relocate(op->db, volume->id, to->node_id, to->name)
               ?: admission_check_arrival(op, volume, to);
}

static int add_move(struct op *op, const struct volume *old, const struct node_pool *to)
{
    struct move move = {
        .ordered_us = unix_us(), .size_bytes = old->size_bytes, .thick = old->thick};
    struct volume new = *old;

    kind_new_id(KIND_MOVE, move.id);
    TEXT_SET(move.volume_id, old->id);
    TEXT_SET(move.from_node_id, old->node_id);
    TEXT_SET(move.from_pool, old->pool);
    TEXT_SET(move.to_node_id, to->node_id);
    TEXT_SET(move.to_pool, to->name);
    new.state = old->state == VOLUME_DELETED ? VOLUME_DELETED : VOLUME_MOVING;
    new.percent = 0;
    TEXT_SET(new.last_failure, NULL);
    int r = moves_insert(op->db, &move) ?: volumes_update(op->db, old, &new);
    return r ?: space_charge_move(op->db, &move, 1) ?: outbox_add(op->db, to->node_id, move.id);
}

/* Within a shared pool, no data has to move. */
static int move_to_pool(struct op *op, const struct node_pool *to, void *context)
{
    const struct departure *from = context;
    const struct volume *volume = &from->volume;
    bool keeps_data = pools_share_data(to, &from->pool);
    int r = check_target(op, from, to);

    r = r ?: pool_require_space(op, to, volume, keeps_data ? 0 : volume->size_bytes);
    r = r ?: catalog_try(op->db, false, try_arrival(op, volume, to));
    if (r == 0 && keeps_data)
        return failover_volume(op, volume, to);
    return r ?: volume_require_copy_slot(op, volume->tenant_id) ?: add_move(op, volume, to);
}

static int begin(struct op *op, const struct volume *volume, struct placement_constraints target)
{
    struct departure from = {.volume = *volume};
    int r = volume_require_unread(op, volume->id, "moved") ?: volume_require_unfailed(op, volume);

    /* The copy runs in the background, where the node's own refusal would reach nobody. */
    if (r == 0 && text_equals(volume->reported_health, "damaged"))
        return refuse(op, "volume_damaged", NODE_DATA_DAMAGED);
    r = r ?: pool_load(op, volume->node_id, volume->pool, &from.pool);
    r = r ?: pool_require_present(op, &from.pool);
    target.pool = target.pool ?: volume->pool;
    if (text_equals(target.pool, volume->pool))
        target.leaves_node_id = volume->node_id;
    return r ?: placement_try(op, volume->tenant_id, target, move_to_pool, &from);
}

/* Whether the volume is, or is going, where it is wanted. */
static int is_on_target(struct sql_db *db, const struct volume *volume,
                        const struct placement_constraints *target)
{
    struct storage_node node;
    struct move move = {0};
    int r = ignore_missing(moves_load(db, volume->id, &move))
                ?: nodes_load(db, text_if_any(move.to_node_id) ?: volume->node_id, &node);

    if (r != 0)
        return r;
    return (!target->pool ||
            text_equals(target->pool, text_if_any(move.to_pool) ?: volume->pool)) &&
           (!target->zone || text_equals(target->zone, node.zone)) &&
           (!target->node_id || text_equals(target->node_id, node.id));
}

static int load_volume_of(struct sql_db *db, const struct volume *snapshot, struct volume *volume)
{
    return kind_of(snapshot->id) == KIND_SNAPSHOT
               ? volumes_load_stored(db, snapshot->source_id, volume)
               : -ENOENT;
}

int volume_move(struct op *op, const char *id, struct placement_constraints target)
{
    struct volume volume, followed;
    int r = volumes_load_stored(op->db, id, &volume);

    if (r == 0 && !target.pool && !target.zone && !target.node_id) {
        r = load_volume_of(op->db, &volume, &followed);
        target = (struct placement_constraints){followed.pool, .node_id = followed.node_id};
    }
    if (r == -ENOENT)
        return refuse(op, "invalid_request", "The request needs a 'pool', a 'zone' or a 'node'.");
    r = r ?: is_on_target(op->db, &volume, &target);
    if (r != 0)
        return MIN(r, 0);
    r = volume_load_available(op, id, "moved", &volume) ?: volume_require_detached(op, id);
    /* A change of pool is no reason to leave the zone. */
    if (!target.zone && !target.node_id)
        target.zone = text_if_any(volume.zone);
    return r ?: begin(op, &volume, target) ?: 1;
}

/* A snapshot goes beside its volume if there is room. Anything else stays in its zone. */
int volume_move_away(struct op *op, const char *id)
{
    struct volume volume, followed;
    int r = volumes_load(op->db, id, &volume);

    if (r == 0 && load_volume_of(op->db, &volume, &followed) == 0 &&
        followed.state != VOLUME_LOST &&
        begin(op, &volume,
              (struct placement_constraints){followed.pool, .node_id = followed.node_id}) == 0)
        return 0;
    op_clear_problem(op);
    return r
               ?: begin(op, &volume,
                        (struct placement_constraints){.zone = text_if_any(volume.zone)});
}

int volume_cancel_move(struct op *op, const char *id)
{
    struct move move;
    int r = moves_load(op->db, id, &move);

    if (r == 0 && move.is_copied)
        return refuse(op, "operation_in_progress",
                      "The copy is whole, and the move can only be finished.");
    return r < 0 ? ignore_missing(r) : move_end(op->db, id, "move_cancelled");
}
