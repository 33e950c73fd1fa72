/* The table `nodes`. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/storage_node.h"

extern const struct paged_list node_list;

int nodes_load(struct sql_db *db, const char *id, struct storage_node *node);

/* Also counts the node's volumes. */
int nodes_load_counted(struct sql_db *db, const char *id, struct storage_node *node);

/* By its name or its ID. */
int nodes_find(struct sql_db *db, const char *name, char id[ID_SIZE]);

/* Those that are not retired. Outside a cluster, a node that another has replaced is left out once
 * it has no volumes. */
int nodes_select_monitored(struct sql_db *db, bool is_cluster, struct records *nodes);

/* The other nodes that have a node's shared pool and are not retired. They need not answer. */
int nodes_select_sharing_pool(struct sql_db *db, const char *node_id, const char *pool,
                              struct records *nodes);

int nodes_insert(struct sql_db *db, const struct storage_node *node);
int nodes_update(struct sql_db *db, const struct storage_node *old, const struct storage_node *new);

enum node_set {
    NODES_ALL,
    NODES_NOT_RETIRED,
    NODES_JOINED,
    NODES_JOINED_NOT_RETIRED,
    NODES_ANSWERING, /* in service or not */
    NODES_REACHABLE,
    NODES_UNREACHABLE,
    NODES_WITH_POOLS, /* and reachable */
    NODES_DRAINING,   /* and reachable */
    NODES_UNADOPTED,  /* and joined */
    NODES_TO_ADOPT,   /* they are unadopted, and answer */
    NODES_RETIRED_WITH_CHARGES,
};

int nodes_list(struct sql_db *db, enum node_set set, json_t **ids);
int nodes_exist(struct sql_db *db, enum node_set set);

/* Gives the nodes that once had the local socket and have no volumes. */
int nodes_list_replaced(struct sql_db *db, const char *present_id, json_t **ids);

/* Marks as unreachable every node on the local socket but this one, whose ID may be empty. */
int nodes_mark_replaced(struct sql_db *db, const char *present_id);

/* For freshness.h. With NULL, the last marks all that are not retired. */
int nodes_mark_unverified(struct sql_db *db);
int nodes_mark_verified(struct sql_db *db, const char *id);
int nodes_mark_unadopted(struct sql_db *db, const char *id);

int nodes_end_adoption(struct sql_db *db, const struct adoption *adoption);
