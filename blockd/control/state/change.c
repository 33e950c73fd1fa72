#include "blockd/control/state/change.h"

#include <string.h>

static bool is_object_busy_locked(struct node *node, const char *id)
{
    list_for_each (struct object_lock, lock, &node->object_locks, link) {
        if (strcmp(lock->id, id) == 0)
            return true;
    }
    return false;
}

int object_lock_acquire(struct object_lock *lock, struct node *node, const char *id,
                        const struct change *change)
{
    struct timespec deadline = timespec_from_ms(change->deadline_ms);
    NODE_LOCKED(node);

    while (is_object_busy_locked(node, id)) {
        if (pthread_cond_clockwait(&node->object_unlocked, &node->lock, CLOCK_MONOTONIC, &deadline))
            return problem_set(change->problem, 503, "busy",
                               "Another change of %s is still running.", id);
    }
    lock->node = node;
    lock->id = id;
    list_append(&node->object_locks, &lock->link);
    return 0;
}

void object_lock_release(struct object_lock *lock)
{
    if (!lock->node)
        return;
    NODE_LOCKED(lock->node);
    list_remove(&lock->link);
    pthread_cond_broadcast(&lock->node->object_unlocked);
    lock->node = NULL;
}

static int check_order(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row,
                    "SELECT epoch, horizon, changes.generation, deleted, restored OR restores > $2"
                    " FROM node LEFT JOIN changes ON changes.id = $1",
                    SQL_TEXT(change->id), SQL_INT(change->restores));

    if (r < 0)
        return r;
    if (*sql_text(row, 0) && strcmp(sql_text(row, 0), change->epoch) != 0)
        return problem_set(change->problem, 409, "epoch_mismatch",
                           "This node belongs to another catalog.");
    if (sql_bool(row, 4))
        return problem_set(change->problem, 409, "not_adopted",
                           "The catalog has yet to adopt this node's state.");

    uint64_t horizon = sql_int(row, 1), newest = sql_int(row, 2);
    bool was_deleted = sql_int(row, 3);
    /* Below the horizon, an unknown object may be one whose tombstone has been dropped. */
    bool may_be_gone =
        (was_deleted && !change->may_return) || (!newest && change->generation < horizon);
    if (change->generation < newest || (may_be_gone && !change->deleted))
        return problem_set(change->problem, 409, "stale_generation",
                           "A newer change of %s has overtaken this one.", change->id);
    return 0;
}

int change_begin(struct node *node, const struct change *change, struct object_lock *lock)
{
    int r = object_lock_acquire(lock, node, change->id, change);

    return r < 0 ? r : check_order(node, change);
}

static int record(struct sql_db *db, const struct change *change)
{
    static const char *const steps[] = {
        "REPLACE INTO changes (id, generation, deleted, message) VALUES ($1, $2, $3, $4)",
        ("UPDATE node SET epoch = coalesce(epoch, $5), restores = max(restores, $6),"
         " horizon = max(horizon, $7), generation = max(generation, $2)"),
        "DELETE FROM changes WHERE deleted AND generation < (SELECT horizon FROM node)",
        NULL,
    };

    return sql_run_each(db, steps, SQL_TEXT(change->id), SQL_INT(change->generation),
                        SQL_INT(change->deleted), SQL_TEXT(change->message),
                        SQL_TEXT(change->epoch), SQL_INT(change->restores),
                        SQL_INT(change->horizon));
}

int change_commit_values_locked(struct node *node, const struct change *change, const char *sql,
                                const struct sql_value *values)
{
    int r = sql_begin(node->db);

    if (r < 0)
        return r;
    if (sql)
        r = sql_run_values(node->db, sql, values);
    return sql_end(node->db, r < 0 ? r : record(node->db, change));
}

int change_require_unused_locked(struct node *node, const struct change *change, const char *sql)
{
    uint64_t found;
    int r = sql_get_count(node->db, &found, sql, SQL_TEXT(change->id));

    if (r == 0)
        return problem_set(change->problem, 409, "in_use", "%s still has attachments.", change->id);
    return r == -ENOENT ? 0 : r;
}

int change_conflict(const struct change *change)
{
    return problem_set(change->problem, 409, "conflict", "%s exists with other fields.",
                       change->id);
}

int change_read_history(struct node *node, struct node_history *history)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row, "SELECT epoch, restores, generation, restored FROM node");

    if (r < 0)
        return r;
    sql_copy_text(row, 0, history->epoch, ID_SIZE);
    history->restores = sql_int(row, 1);
    history->generation = sql_int(row, 2);
    history->restored = sql_bool(row, 3);
    return 0;
}
