/* The table `changes`: what the catalog has decided and a node has yet to confirm. An object has at
 * most one change for each node, which stands for its newest state or for its tombstone. */
#pragma once

#include "api/catalog/sql/adoption.h"

/* What a tombstone removes from a node. The numbers are stored, as `leftover`. */
enum tombstone_scope {
    REMOVES_OBJECT,     /* the object itself ends; a change that is no tombstone has this too */
    REMOVES_RECORD = 1, /* the object has left the node, and another node serves the same data */
    REMOVES_OLD_COPY,   /* the object has left the node, whose copy of the data goes too */
};

struct change {
    char object_id[ID_SIZE], node_id[ID_SIZE];
    uint64_t generation;
    bool deleted;
    enum tombstone_scope scope;
    uint32_t db_session; /* of the instance that has recorded it */
};

int outbox_add(struct sql_db *db, const char *node_id, const char *object_id);
int outbox_add_tombstone(struct sql_db *db, const char *node_id, const char *object_id,
                         enum tombstone_scope scope);

/* Withdraws a change, although the node may have it. */
int outbox_withdraw(struct sql_db *db, const char *node_id, const char *object_id);
int outbox_withdraw_all(struct sql_db *db, const char *node_id);

/* Strikes off a confirmed change. Returns 1, or 0 if it had been struck off or replaced already. */
int outbox_remove(struct sql_db *db, const struct change *change);

/* For an object that lives on one node, a NULL `node_id` stands for that node. */
int outbox_find(struct sql_db *db, const char *node_id, const char *object_id,
                struct change *change);

/* Finds the oldest change with a generation above `after` and at most `until`, of one node or with
 * NULL of any. */
int outbox_find_next(struct sql_db *db, const char *node_id, uint64_t after, uint64_t until,
                     struct change *change);

/* Among those changes of one node, gives some of the objects whose tenant has at most `most_each`.
 */
int outbox_list_of_quiet_tenants(struct sql_db *db, const char *node_id, uint64_t after,
                                 uint64_t until, unsigned most_each, json_t **object_ids);

/* Finds a change that has to be confirmed before this one is sent. */
int outbox_find_prerequisite(struct sql_db *db, const struct change *change, struct change *first);

/* The generation of the node's oldest change. The node may forget tombstones below it. */
int outbox_horizon(struct sql_db *db, const char *node_id, uint64_t *generation);

int outbox_count(struct sql_db *db, uint64_t *count);

/* Gives the nodes that have a change of the object, of those that are reachable or are not. */
int outbox_list_nodes_of(struct sql_db *db, const char *object_id, bool are_reachable,
                         json_t **ids);

/* Gives the nodes that have changes and are worth trying, in a random order. */
int outbox_list_nodes(struct sql_db *db, bool is_cluster, json_t **ids);

/* Whether the node has yet to let go of something that has left it. */
int outbox_has_removals(struct sql_db *db, const char *node_id);

/* The steps of an adoption, in their order. */
int outbox_drop_superseded(struct sql_db *db, const struct adoption *adoption);
int outbox_release_duplicates(struct sql_db *db, const struct adoption *adoption);
int outbox_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption);
int outbox_add_unknown(struct sql_db *db, const struct adoption *adoption);
