#include "blockd/control/state/pool_history.h"

#include <string.h>

#include "blockd/store/backing.h"
#include "common/index.h"
#include "common/log.h"

static const char *directory_of(const struct pool_slot *slot)
{
    return slot->config->type->needs_mount ? slot->config->location : NULL;
}

/* Without this check, the empty mount point would be set up as a new pool, and new volumes would
 * fill the disk beneath it. */
bool pool_history_lacks_mount(struct pool_slot *slot)
{
    char mount_point[PATH_MAX];
    uint64_t found;

    if (!directory_of(slot))
        return false;
    backing_find_mount_point(directory_of(slot), mount_point);
    NODE_LOCKED(slot->node);
    return sql_get_count(slot->node->db, &found,
                         "SELECT 1 FROM pool_history WHERE name = $1 AND directory = $2"
                         " AND length(mount_point) > length($3)",
                         SQL_TEXT(slot->name), SQL_TEXT(directory_of(slot)),
                         SQL_TEXT(mount_point)) != -ENOENT;
}

bool pool_history_is_replaced(struct pool_slot *slot, const struct pool *pool)
{
    uint64_t found;
    NODE_LOCKED(slot->node);

    return *pool->uuid &&
           sql_get_count(slot->node->db, &found,
                         "SELECT 1 FROM pool_history WHERE name = $1 AND uuid IS NOT $2",
                         SQL_TEXT(slot->name), SQL_TEXT(pool->uuid)) != -ENOENT;
}

#define IN_POOL "(SELECT pool FROM volumes WHERE id = volume) = $1"

static int store_opening(struct sql_db *db, const struct pool_slot *slot, const struct pool *pool,
                         const char *mount_point)
{
    static const char *const steps[] = {
        ("UPDATE attachments SET has_lost_writes = 1 WHERE mode <> 'ro' AND (write_back OR NOT $5)"
         " AND " IN_POOL " AND (SELECT cache_id FROM pool_history WHERE name = $1) <> $4"),
        ("REPLACE INTO pool_history (name, directory, mount_point, cache_id, uuid)"
         " VALUES ($1, $2, $3, CASE WHEN $5 THEN $4 END, $6)"),
        NULL,
    };

    return sql_begin(db)
               ?: sql_end(db, sql_run_each(db, steps, SQL_TEXT(slot->name),
                                           SQL_TEXT(directory_of(slot)), SQL_TEXT(mount_point),
                                           SQL_TEXT(pool->cache_id), SQL_BOOL(pool->write_back),
                                           SQL_TEXT(pool->uuid)));
}

/* With a local disk, a power cut that loses the cache also stops the host. Here the host keeps
 * running, with a filesystem that relies on writes which are gone, so its IO has to fail. The
 * volume itself is as sound as any disk after a power cut, and works again once it has been
 * detached. */
static int fail_volumes_with_lost_writes_locked(struct node *node, const char *pool)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row,
                      "SELECT DISTINCT volume FROM attachments WHERE has_lost_writes AND " IN_POOL,
                      SQL_TEXT(pool));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        struct volume *volume = index_find(&node->volumes, sql_text(row, 0));

        atomic_store(&volume->failed, true);
        log_error("volume %s may have lost unflushed writes with its pool's cache, and has been "
                  "stopped; detach it everywhere, attach it again and check its filesystem",
                  volume->id);
    }
    return r;
}

int pool_history_note_opening(struct pool_slot *slot, const struct pool *pool)
{
    struct node *node = slot->node;
    char mount_point[PATH_MAX] = "";

    if (directory_of(slot))
        backing_find_mount_point(directory_of(slot), mount_point);
    NODE_LOCKED(node);
    return store_opening(node->db, slot, pool, mount_point)
               ?: fail_volumes_with_lost_writes_locked(node, slot->name);
}

/* No cache has this ID, so the next opening finds that the cache has changed. */
void pool_history_note_lost_cache(struct pool_slot *slot)
{
    NODE_LOCKED(slot->node);

    sql_run(slot->node->db,
            "UPDATE pool_history SET cache_id = 'lost' WHERE name = $1 AND cache_id <> 'lost'",
            SQL_TEXT(slot->name));
}

void pool_history_note_stop(struct node *node)
{
    NODE_LOCKED(node);

    for (size_t i = 0; i < node->pool_count; i++) {
        const struct pool_slot *slot = &node->pools[i];

        if (slot->has_resumed)
            sql_run(node->db,
                    "UPDATE pool_history SET cache_id = NULL WHERE name = $1 AND cache_id NOT NULL",
                    SQL_TEXT(slot->name));
    }
}
