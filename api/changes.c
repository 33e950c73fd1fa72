#include "api/changes.h"

#include <errno.h>

#define SELECT_CHANGES "SELECT object_id, node_id, generation, deleted FROM changes"

static int record(sqlite3 *db, const char *node_id, const char *object_id, bool deleted)
{
    int r = sql_run(db, "UPDATE catalog SET generation = generation + 1");

    if (r < 0)
        return r;
    return sql_run(db,
                   "INSERT INTO changes (generation, node_id, object_id, deleted)"
                   " VALUES ((SELECT generation FROM catalog), $1, $2, $3)"
                   " ON CONFLICT (object_id) DO UPDATE"
                   " SET generation = excluded.generation, deleted = excluded.deleted,"
                   " node_id = excluded.node_id",
                   SQL_TEXT(node_id), SQL_TEXT(object_id), SQL_INT(deleted));
}

int change_record(sqlite3 *db, const char *node_id, const char *object_id)
{
    return record(db, node_id, object_id, false);
}

int change_record_tombstone(sqlite3 *db, const char *node_id, const char *object_id)
{
    return record(db, node_id, object_id, true);
}

static int read_change(sqlite3_stmt *row, struct change *change)
{
    sql_copy_text(row, 0, change->object_id, ID_SIZE);
    sql_copy_text(row, 1, change->node_id, ID_SIZE);
    change->generation = sqlite3_column_int64(row, 2);
    change->deleted = sqlite3_column_int(row, 3);
    return 0;
}

int change_find(sqlite3 *db, const char *object_id, struct change *change)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row, SELECT_CHANGES " WHERE object_id = $1", SQL_TEXT(object_id));

    return r < 0 ? r : read_change(row, change);
}

int change_find_next(sqlite3 *db, uint64_t after, uint64_t until, struct change *change)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row,
                    SELECT_CHANGES " WHERE generation > $1 AND generation <= $2"
                                   " ORDER BY generation LIMIT 1",
                    SQL_INT(after), SQL_INT(until));

    return r < 0 ? r : read_change(row, change);
}

int change_last_generation(sqlite3 *db, uint64_t *generation)
{
    return sql_get_count(db, generation, "SELECT generation FROM catalog");
}

int change_start_message(sqlite3 *db, const struct change *change, json_t **message)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT epoch, (SELECT min(generation) FROM changes WHERE node_id = $1),"
                    " restores FROM catalog",
                    SQL_TEXT(change->node_id));

    if (r < 0)
        return r;
    *message = json_pack("{ss sI sI sI sb}", "epoch", sql_text(row, 0), "restores",
                         sqlite3_column_int64(row, 2), "generation", (json_int_t)change->generation,
                         "horizon", sqlite3_column_int64(row, 1), "deleted", change->deleted);
    return *message ? 0 : -ENOMEM;
}

int change_remove(sqlite3 *db, const struct change *change)
{
    int r = sql_run(db, "DELETE FROM changes WHERE generation = $1", SQL_INT(change->generation));

    return r < 0 ? r : sqlite3_changes(db);
}
