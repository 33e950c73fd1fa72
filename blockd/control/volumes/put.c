#include "blockd/control/volumes/put.h"

#include <inttypes.h>
#include <string.h>

#include "blockd/control/state/pool_space.h"
#include "blockd/control/volumes/damage.h"
#include "blockd/control/volumes/records.h"
#include "blockd/control/volumes/removal.h"
#include "common/index.h"
#include "common/log.h"

enum {
    /* A request waits this long, so that a small copy is finished when it is answered. */
    COPY_WAIT_MS = 1000
};

/* Without reflinks, a source cannot be copied while it has a writer. The catalog has already
 * checked that. Checking again protects the data from a mistake in the catalog. */
static int require_stable_source(struct node *node, const struct change *change,
                                 const struct volume_record *source)
{
    const struct change of_source = {source->shape.id, .problem = change->problem};
    NODE_LOCKED(node);

    if (source->pool->has_reflinks)
        return 0;
    return change_require_unused_locked(
        node, &of_source, "SELECT 1 FROM attachments WHERE volume = $1 AND mode != 'ro'");
}

static int take_source(struct node *node, const struct change *change, const char *id,
                       struct object_lock *lock, struct volume_record *source)
{
    int r = object_lock_acquire(lock, node, id, change);

    if (r == 0)
        r = volume_load_record(node, id, source);
    if (r == -ENOENT)
        return problem_set(change->problem, 404, "not_found", "There is no such source.");
    r = r ?: damage_require_none(node, source);
    return r == 0 && source->has_failed ? -EREMOTEIO : r ?: require_stable_source(node, change, source);
}

static int copy_from_source(struct node *node, const struct change *change,
                            const struct volume_spec *spec, struct volume_record *target,
                            unsigned *percent)
{
    const char *source_id = spec->source_id;
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct volume_record source = {.pool = target->pool};
    int r = volume_require_detached(node, change);

    if (r == 0)
        r = take_source(node, change, source_id, &lock, &source);
    if (r < 0)
        return r;
    if (!pool_can_copy_from(target->pool, source.pool))
        return problem_set(change->problem, 409, "conflict", "Pool %s cannot clone from pool %s.",
                           target->pool->name, source.pool->name);
    /* A partition table, and some filesystems, work only with the block size that they were made
     * with. */
    target->block_bytes = source.block_bytes;
    source.shape.size_bytes = MIN(source.shape.size_bytes, target->shape.size_bytes);

    const struct copy_request request = {target->shape,    source.shape,
                                         source.pool,      id_is_valid(source_id, "vol"),
                                         target->revision, spec->tenant_id};
    r = target->pool->ops->prepare_copy(target->pool, &request, 0, percent);
    object_lock_release(&lock);
    if (r == -EINPROGRESS && change->may_wait)
        r = target->pool->ops->prepare_copy(target->pool, &request, monotonic_ms() + COPY_WAIT_MS,
                                            percent);
    if (r == -EBUSY)
        return problem_set(change->problem, 503, "busy", "The pool is making too many copies.");
    return r;
}

/* Handles a volume whose data should exist according to the catalog, but of which the node has no
 * record. Such a volume is never created empty. If its data is damaged or its pool is missing, it
 * still gets a record, so that the problem is reported. */
static int adopt_existing(const struct volume_spec *spec, struct volume_record *new)
{
    int r = damage_inspect(new->pool, new->shape.id, spec->confirmed_bytes);

    if (r == 0)
        return new->pool->ops->create(new->pool, &new->shape);
    new->is_damaged = r == STORE_DAMAGED;
    new->is_size_unverified = r == POOL_MISSING;
    bool needs_data =
        spec->confirmed_bytes < new->shape.size_bytes || id_is_valid(new->shape.id, "mov");
    return !needs_data && (r == STORE_DAMAGED || r == POOL_MISSING) ? 0 : r;
}

/* Growing also repairs a volume whose data is longer than its record says, provided that the new
 * size covers all of the data. */
static int grow(struct node *node, struct volume_record *old, const struct volume_shape *shape)
{
    if (old->is_size_unverified)
        old->is_size_unverified =
            damage_inspect(old->pool, shape->id, shape->size_bytes + 1) != STORE_DAMAGED;
    return damage_require_none(node, old) ?: pool_create_volume(old->pool, old->tenant_id, shape);
}

/* `old` is NULL if the node has no record of the volume. */
static int create_or_update_data(struct node *node, const struct change *change,
                                 const struct volume_spec *spec, struct volume_record *old,
                                 struct volume_record *new, unsigned *percent)
{
    const struct pool_ops *ops = new->pool->ops;
    int r = 0;

    if (spec->source_id && (!old || old->revision < new->revision)) {
        r = copy_from_source(node, change, spec, new, percent);
        new->has_uncommitted_copy = old;
        if (r == 0 && !old)
            r = ops->commit_copy(new->pool, change->id);
    } else if (!old) {
        r = spec->has_data ? adopt_existing(spec, new)
                           : pool_create_volume(new->pool, spec->tenant_id, &new->shape);
    } else if (old->shape.size_bytes < new->shape.size_bytes) {
        r = grow(node, old, &new->shape);
    } else {
        new->is_damaged = old->is_damaged;
        new->is_size_unverified = old->is_size_unverified;
    }
    if (r == -EFBIG || (r == -EINVAL && !spec->source_id))
        return problem_set(change->problem, 422, "size_unsupported",
                           "The pool cannot hold a volume of %" PRIu64 " bytes.",
                           new->shape.size_bytes);
    return r;
}

/* Renames a move's copy to the volume's ID. It replaces whatever this node had under that ID. */
static int adopt_moved_copy(struct node *node, const struct change *change,
                            const struct volume_spec *spec, struct pool *pool)
{
    AUTO(object_lock_release) struct object_lock lock = {0};
    int r = volume_require_detached(node, change)
                ?: object_lock_acquire(&lock, node, spec->move_id, change);

    return r ?: pool->ops->rename(pool, spec->move_id, change->id)
                    ?: damage_inspect(pool, change->id, spec->size_bytes);
}

static int drop_previous(struct node *node, const char *id, const char *name, struct pool *current)
{
    struct pool_slot *slot = pools_find_slot(node, name);

    if (!slot || slot->pool == current || !pool_answers(slot))
        return 0;
    int r = volume_destroy_in(slot->pool, id, 0);
    space_guard_note_change(slot->guard);
    return r;
}

/* Returns 1 if the volume has a record to build on, and 0 if it counts as new. It counts as new
 * when a move brings it, or when its record is that of a move's lost target in another pool. */
static int load_old(struct node *node, const struct change *change, const struct volume_spec *spec,
                    struct volume_record *old)
{
    int r = volume_load_record(node, change->id, old);

    if (r < 0 || spec->move_id)
        return r == -ENOENT ? 0 : r;
    if (old->is_lost)
        return strcmp(old->pool->name, spec->pool) == 0 ? STORE_DAMAGED : 0;
    if (strcmp(old->pool->name, spec->pool) != 0 || old->shape.thick != spec->thick)
        return change_conflict(change);
    return volume_commit_copy(node, old) ?: 1;
}

static int put(struct node *node, const struct change *change, const struct volume_spec *spec,
               struct pool *pool, unsigned *percent)
{
    struct volume_record old = {0};
    int has_old = load_old(node, change, spec, &old), r = MIN(has_old, 0);

    if (r == 0 && (!has_old || spec->term))
        r = pool_take_over(pool, change->id, spec->term);
    if (r == 0 && spec->move_id)
        r = adopt_moved_copy(node, change, spec, pool);
    if (r < 0)
        return r;

    /* A volume never shrinks: a client may be using space that the catalog has since taken back. */
    struct volume_record new = {
        .shape = {change->id, MAX(spec->size_bytes, old.shape.size_bytes), spec->thick},
        .pool = pool,
        .block_bytes = old.block_bytes ?: spec->block_bytes ?: pool->block_bytes,
        .revision = MAX(spec->revision, old.revision),
        .has_failed = spec->has_failed,
    };
    r = create_or_update_data(node, change, spec, has_old ? &old : NULL, &new, percent);
    if (r == 0)
        r = volume_store_record(node, change, &new, &spec->qos) ?: volume_commit_copy(node, &new);
    if (r == 0 && (old.shape.size_bytes != new.shape.size_bytes || old.revision != new.revision))
        space_guard_note_change(pools_find_slot(node, pool->name)->guard);
    if (r == 0 && (spec->source_id || old.revision < new.revision))
        volume_abort_copies(node, change->id, pool);
    if (r == 0 && spec->previous_pool)
        r = drop_previous(node, change->id, spec->previous_pool, pool);
    return r;
}

/* A lost volume's data is kept, in case its pool comes back before the volume is deleted. */
static int put_lost(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, change->id);

    if (volume)
        atomic_store(&volume->failed, true);
    return change_commit_locked(node, change, "UPDATE volumes SET " VOLUME_IS_LOST " WHERE id = $1",
                                SQL_TEXT(change->id));
}

static bool may_have_rolled_back(struct node *node, const char *id, const struct volume_spec *spec)
{
    struct volume_record record;

    return spec->source_id && spec->revision > 0 &&
           (volume_load_record(node, id, &record) < 0 || record.revision >= spec->revision);
}

int volume_put(struct node *node, const struct change *change, const struct volume_spec *spec,
               unsigned *percent)
{
    struct pool *pool = pools_find(node, spec->pool);

    if (spec->is_lost)
        return put_lost(node, change);
    if (!pool)
        return problem_set(change->problem, 404, "not_found", "This node has no pool '%s'.",
                           spec->pool);
    int r = put(node, change, spec, pool, percent);
    if (r == 0 || change->problem->status || !may_have_rolled_back(node, change->id, spec))
        return r;
    /* Any error but `busy` would tell the API that the volume is unchanged. */
    log_error("cannot finish the rollback of %s: %s", change->id, strerror(-r));
    return problem_set(change->problem, 503, "busy", "The rollback has yet to be finished.");
}
