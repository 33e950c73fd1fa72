#include "blockd/control/volumes/damage.h"

#include "blockd/control/state/change.h"
#include "common/log.h"

int damage_inspect(struct pool *pool, const char *id, uint64_t size_bytes)
{
    uint64_t found_bytes;
    int r = pool->ops->find(pool, id, &found_bytes);

    return r == -ENOENT || (r == 0 && found_bytes < size_bytes) ? STORE_DAMAGED : r;
}

/* If the size is unverified, longer data counts as damage too. The volume may have grown since the
 * catalog's backup, and would be served without its end. */
static int inspect(const struct volume_record *record)
{
    const struct volume_shape *shape = &record->shape;
    int r = damage_inspect(record->pool, shape->id, shape->size_bytes);

    if (r < 0 || !record->is_size_unverified)
        return r;
    r = damage_inspect(record->pool, shape->id, shape->size_bytes + 1);
    return r == STORE_DAMAGED ? 0 : r ?: STORE_DAMAGED;
}

static bool differs_from_record(const struct volume_record *record, int finding)
{
    if (finding == 0)
        return record->is_damaged || record->is_size_unverified;
    return finding == STORE_DAMAGED && !record->is_damaged;
}

static void store_finding(struct node *node, struct volume_record *record, bool is_damaged)
{
    const char *id = record->shape.id, *pool = record->pool->name;
    NODE_LOCKED(node);

    record->is_damaged = is_damaged;
    record->is_size_unverified &= is_damaged;
    sql_run(node->db,
            "UPDATE volumes SET is_damaged = $2, is_unmeasured = is_unmeasured AND $2"
            " WHERE id = $1 AND NOT is_lost",
            SQL_TEXT(id), SQL_BOOL(is_damaged));
    if (is_damaged)
        log_error(
            "the data of %s in pool %s is gone, damaged or of the wrong size; `berthctl check` "
            "says which",
            id, pool);
    else
        log_info("the data of %s in pool %s is whole", id, pool);
}

int damage_require_none(struct node *node, struct volume_record *record)
{
    int r = record->is_lost ? STORE_DAMAGED : volume_commit_copy(node, record);

    if (r < 0)
        return r;
    r = inspect(record);
    if (differs_from_record(record, r))
        store_finding(node, record, r < 0);
    return r;
}

/* A running change can look like damage, so a finding counts only if it is confirmed with the
 * object locked. */
void damage_look_for(struct node *node, const char *id)
{
    struct problem busy = {0};
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct volume_record record;

    if (volume_load_record(node, id, &record) == 0 &&
        differs_from_record(&record, inspect(&record)) &&
        object_lock_acquire(&lock, node, id, &(struct change){id, .problem = &busy}) == 0 &&
        volume_load_record(node, id, &record) == 0)
        damage_require_none(node, &record);
}
