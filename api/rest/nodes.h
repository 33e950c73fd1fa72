/* The storage nodes, as requests see them. */
#pragma once

#include "api/http/request.h"

enum {
    NODES_MAX = 1000
};

/* SQL for a node `n`. */
#define NODE_TAKES_VOLUMES "n.reachable AND n.state = 'active'"

/* These run inside the transaction. */

/* Refuses unless the node is expected to answer. It makes no call. */
int nodes_require(struct request *request, const char *node_id);

/* By its name or ID, and refuses one that is missing. */
int nodes_find(struct request *request, const char *name, char id[ID_SIZE]);

/* The one that the query's parameter `node` names, which a cluster of several needs. */
int nodes_find_in_query(struct request *request, char id[ID_SIZE]);

/* Gives a new object with the arrays `rdma`, `nvme` and `nbd`. */
int nodes_load_listeners(struct sql_db *db, const char *node_id, json_t **listeners);

int nodes_require_free_name(struct request *request, const char *id, const char *name);
int nodes_reply(struct request *request, unsigned status, const char *id);

int nodes_get_readiness(struct request *request);
int nodes_list(struct request *request);
int nodes_get(struct request *request);
int nodes_update(struct request *request);
int nodes_retire(struct request *request);

/* node_join.c */
int nodes_offer_join(struct request *request);
int nodes_join(struct request *request);
