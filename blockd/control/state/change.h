/* What all changes share: one at a time per object, in the order of their generations. */
#pragma once

#include "blockd/control/node.h"
#include "common/http/problem.h"

/* What every message from the catalog carries. */
struct change {
    const char *id;
    const char *epoch;
    uint64_t restores, generation, horizon;
    bool deleted;
    bool has_moved;          /* of a tombstone: another node serves it now */
    const char *message;     /* the object's fields, as JSON */
    uint64_t deadline_ms;    /* after which it answers `busy` */
    bool may_return;         /* it has been on other nodes, and so may follow its tombstone */
    bool may_wait;           /* for a copy */
    struct problem *problem; /* for the reason of a refusal */
};

struct qos_spec {
    struct qos own;
    const char *policy_id; /* or NULL */
};

/* How far the node has followed its catalog. */
struct node_history {
    char epoch[ID_SIZE]; /* empty until there has been a change */
    uint64_t restores, generation;
    bool restored; /* from a backup, and not yet adopted */
};

/* Keeps other changes off one object. Unlike the node's lock, it may be held across slow calls. */
struct object_lock {
    struct node *node; /* NULL unless it is held */
    const char *id;
    struct list link;
};

int object_lock_acquire(struct object_lock *lock, struct node *node, const char *id,
                        const struct change *change);
void object_lock_release(struct object_lock *lock);

/* Claims the object and checks that the change is neither foreign nor overtaken. */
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
