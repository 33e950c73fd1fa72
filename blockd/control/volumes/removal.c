#include "blockd/control/volumes/removal.h"

#include "blockd/control/state/pool_space.h"
#include "blockd/control/volumes/records.h"

/* A pool whose type does not copy between pools cannot hold a part of another pool's copy. Skipping
 * it also keeps this call from waiting for a remote pool. */
void volume_abort_copies(struct node *node, const char *id, const struct pool *own)
{
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool *pool = node->pools[i].pool;

        if ((own && pool == own) ||
            (pool->type->copies_between_pools && pool_answers(&node->pools[i])))
            pool->ops->abort_copies(pool, id);
    }
}

int volume_drop_copies(struct node *node, const struct change *change)
{
    struct volume_record record = {0};
    int r = volume_load_record(node, change->id, &record) ?: volume_commit_copy(node, &record);

    if (r < 0 && r != -ENOENT)
        return r;
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool *pool = node->pools[i].pool;

        if (pool_answers(&node->pools[i]))
            pool->ops->abort_copies(pool, change->id);
    }
    return 0;
}

/* In a shared pool, a volume that another node owns is left alone, unless `term` is higher than
 * that node's. */
int volume_destroy_in(struct pool *pool, const char *id, uint64_t term)
{
    int r = term ? pool_take_over(pool, id, term) : 0;

    if (r == 0)
        pool->ops->abort_copies(pool, id);
    r = r ?: pool->ops->destroy(pool, id);
    return r == STORE_TAKEN_OVER ? 0 : r;
}

/* A remote pool recovers without help, so it is searched even during an outage. The deletion then
 * fails, and is repeated. */
static bool is_worth_searching(const struct pool_slot *slot)
{
    return slot->pool->type->is_remote ? !pool_is_missing(slot) : pool_answers(slot);
}

/* Without a record, any pool may hold data from a creation that was interrupted. */
static int destroy_data(struct node *node, const char *id, uint64_t term)
{
    struct volume_record record = {0};
    int r = volume_load_record(node, id, &record);

    volume_abort_copies(node, id, NULL);
    if (r == 0 && record.is_lost && !pool_works(record.pool))
        return 0;
    if (r != -ENOENT)
        return r < 0 ? r : volume_destroy_in(record.pool, id, term);
    r = 0;
    for (size_t i = 0; r == 0 && i < node->pool_count; i++)
        r = is_worth_searching(&node->pools[i]) ? volume_destroy_in(node->pools[i].pool, id, term)
                                                : 0;
    return r;
}

int volume_delete(struct node *node, const struct change *change, uint64_t term)
{
    int r = volume_require_detached(node, change);

    if (r == 0)
        r = destroy_data(node, change->id, term);
    if (r < 0)
        return r;
    NODE_LOCKED(node);
    pool_note_removal_locked(node, change->id);
    return change_commit_locked(node, change, "DELETE FROM volumes WHERE id = $1",
                                SQL_TEXT(change->id));
}
