#include "api/catalog/outbox.h"

#include <errno.h>

#define SELECT_CHANGES                                                                             \
    "SELECT object_id, node_id, generation, deleted, db_session, leftover FROM changes"

static int record(struct sql_db *db, const char *node_id, const char *object_id, bool deleted,
                  enum leftover leftover)
{
    int r = sql_run(db, "UPDATE catalog SET generation = generation + 1");

    if (r < 0)
        return r;
    return sql_run(
        db,
        "INSERT INTO changes (generation, node_id, object_id, deleted, db_session, leftover)"
        " VALUES ((SELECT generation FROM catalog), $1, $2, $3, $4, $5)"
        " ON CONFLICT (object_id, node_id) DO UPDATE"
        " SET generation = excluded.generation, deleted = excluded.deleted,"
        " db_session = $4, leftover = $5",
        SQL_TEXT(node_id), SQL_TEXT(object_id), SQL_BOOL(deleted), SQL_INT(db->session),
        SQL_INT(leftover));
}

int change_record(struct sql_db *db, const char *node_id, const char *object_id)
{
    return record(db, node_id, object_id, false, LEFTOVER_NONE);
}

int change_record_tombstone(struct sql_db *db, const char *node_id, const char *object_id)
{
    return record(db, node_id, object_id, true, LEFTOVER_NONE);
}

int change_record_leftover(struct sql_db *db, const char *node_id, const char *object_id,
                           enum leftover leftover)
{
    return record(db, node_id, object_id, true, leftover);
}

int change_drop(struct sql_db *db, const char *node_id, const char *object_id)
{
    return sql_run(db, "DELETE FROM changes WHERE object_id = $1 AND node_id = $2",
                   SQL_TEXT(object_id), SQL_TEXT(node_id));
}

static int read_change(struct sql_row *row, struct change *change)
{
    sql_copy_text(row, 0, change->object_id, ID_SIZE);
    sql_copy_text(row, 1, change->node_id, ID_SIZE);
    change->generation = sql_int(row, 2);
    change->deleted = sql_bool(row, 3);
    change->db_session = sql_int(row, 4);
    change->leftover = sql_int(row, 5);
    return 0;
}

int change_find(struct sql_db *db, const char *node_id, const char *object_id,
                struct change *change)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    node_id ? SELECT_CHANGES " WHERE object_id = $1 AND node_id = $2"
                            : SELECT_CHANGES " WHERE object_id = $1 AND leftover = 0",
                    SQL_TEXT(object_id), SQL_TEXT(node_id));

    return r < 0 ? r : read_change(row, change);
}

#define NEXT_CHANGE "generation > $1 AND generation <= $2 ORDER BY generation LIMIT 1"

int change_find_next(struct sql_db *db, const char *node_id, uint64_t after, uint64_t until,
                     struct change *change)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    node_id ? SELECT_CHANGES " WHERE node_id = $3 AND " NEXT_CHANGE
                            : SELECT_CHANGES " WHERE " NEXT_CHANGE,
                    SQL_INT(after), SQL_INT(until), SQL_TEXT(node_id));

    return r < 0 ? r : read_change(row, change);
}

int change_last_generation(struct sql_db *db, uint64_t *generation)
{
    return sql_get_count(db, generation, "SELECT generation FROM catalog");
}

int change_start_message(struct sql_db *db, const struct change *change, json_t **message)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT epoch, (SELECT min(generation) FROM changes WHERE node_id = $1),"
                    " restores FROM catalog",
                    SQL_TEXT(change->node_id));

    if (r < 0)
        return r;
    *message = json_pack("{ss sI sI sI sb so*}", "epoch", sql_text(row, 0), "restores",
                         sql_int(row, 2), "generation", (json_int_t)change->generation, "horizon",
                         sql_int(row, 1), "deleted", change->deleted, "moved",
                         change->leftover == LEFTOVER_RECORD ? json_true() : NULL);
    return *message ? 0 : -ENOMEM;
}

int change_remove(struct sql_db *db, const struct change *change)
{
    int r = sql_run(db, "DELETE FROM changes WHERE generation = $1", SQL_INT(change->generation));

    return r < 0 ? r : sql_changes(db);
}
