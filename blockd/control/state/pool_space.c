#include "blockd/control/state/pool_space.h"

int pool_list_volumes(void *context, const char *after_id, struct guarded_volume *volumes,
                      size_t capacity)
{
    struct pool_slot *slot = context;
    NODE_LOCKED(slot->node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int count = 0;
    int r = sql_query(slot->node->db, &row,
                      "SELECT id, " VOLUME_TENANT ", size_bytes, thick FROM volumes v"
                      " WHERE pool = $1 AND id > $2 AND NOT is_lost ORDER BY id LIMIT $3",
                      SQL_TEXT(slot->name), SQL_TEXT(after_id), SQL_INT(capacity));

    for (; r >= 0 && (r = sql_next(row)) > 0; count++) {
        struct guarded_volume *volume = &volumes[count];

        sql_read(row, SQL_TARGETS(INTO(volume->id), INTO(volume->tenant_id),
                                  INTO(volume->size_bytes), INTO(volume->thick)));
    }
    return r < 0 ? r : count;
}

void pool_note_removal_locked(struct node *node, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;

    if (sql_get(node->db, &row, "SELECT pool FROM volumes WHERE id = $1", SQL_TEXT(id)) == 0)
        space_guard_note_change(pools_find_slot(node, sql_text(row, 0))->guard);
}

int pool_create_volume(struct pool *pool, const char *tenant_id, const struct volume_shape *volume)
{
    AUTO(space_account_close) struct space_account *account = NULL;
    uint64_t old_bytes = 0;

    if (!volume->thick)
        return pool->ops->create(pool, volume);
    int r = space_account_open(pool->guard, tenant_id, &account);
    pool->ops->find(pool, volume->id, &old_bytes);
    struct space_claim claim = {account, CLAIM_RESERVATION,
                                volume->size_bytes - MIN(old_bytes, volume->size_bytes)};
    r = r ?: space_claim_take(&claim);
    if (r < 0)
        return r;
    r = pool->ops->create(pool,
                          &(struct volume_shape){volume->id, volume->size_bytes, true, &claim});
    space_claim_end(&claim);
    return r;
}
