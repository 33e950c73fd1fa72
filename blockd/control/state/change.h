/* What all changes have in common: each object takes one change at a time, in the order of their
 * generations. */
#pragma once

#include "blockd/control/node.h"
#include "common/problem.h"

/* What every message from the catalog carries. */
struct change {
    const char *id;
    const char *epoch;
    uint64_t restores, generation, horizon;
    bool deleted;
    bool has_moved;          /* in a tombstone: another node serves the object now */
    const char *message;     /* the object's fields, as JSON */
    uint64_t deadline_ms;    /* after this, the node answers `busy` */
    bool may_return;         /* the object has a term, so it may come back after a tombstone */
    bool may_wait;           /* the answer may wait briefly for a copy to finish */
    struct problem *problem; /* receives the reason for a refusal */
};

struct qos_spec {
    struct qos own;
    const char *policy_id; /* or NULL */
};

/* How far the node has followed its catalog. */
struct node_history {
    char epoch[ID_SIZE]; /* empty until there has been a change */
    uint64_t restores, generation;
    bool restored; /* restored from a backup, and not yet adopted */
};

/* Keeps other changes off one object. Unlike the node's lock, it may be held across slow calls. */
struct object_lock {
    struct node *node; /* NULL unless it is held */
    const char *id;
    struct list link;
};

/* Waits until the change's deadline, and then fails with `busy`. `id` may be another object's. */
int object_lock_acquire(struct object_lock *lock, struct node *node, const char *id,
                        const struct change *change);

/* Suits AUTO(), and accepts a lock that is zeroed or has been released. */
void object_lock_release(struct object_lock *lock);

/* Locks the object, and checks that the change comes from this node's catalog and that no newer
 * change has overtaken it. The functions that apply a change expect this to have succeeded. */
int change_begin(struct node *node, const struct change *change, struct object_lock *lock);

/* Runs the statement, if any, and records the change, in one transaction. */
#define change_commit_locked(node, change, sql, ...)                                               \
    change_commit_values_locked(node, change, sql, SQL_VALUES(__VA_ARGS__))
int change_commit_values_locked(struct node *node, const struct change *change, const char *sql,
                                const struct sql_value *values);

/* Fails with `in_use` if the query, given the object's ID, finds a row. */
int change_require_unused_locked(struct node *node, const struct change *change, const char *sql);
int change_conflict(const struct change *change);

int change_read_history(struct node *node, struct node_history *history);
