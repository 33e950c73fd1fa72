/* Copies what one node has into the tables `node_objects` and `node_files`. The caller
 * holds the lock for maintenance, and is outside a transaction. */
#pragma once

#include "api/rest/pools.h"

/* NULL if the volume's pool has no data of it. */
#define FILE_SIZE_OF(volume)                                                                       \
    "(SELECT nullif(f.size_bytes, 0) FROM node_files f WHERE f.id = " volume                       \
    ".id AND f.pool = " volume ".pool)"

/* For a row of `volumes` on the node $1: whether the lack of its file says nothing. */
#define FILE_IS_UNKNOWN "pool IN (SELECT name FROM pools WHERE node_id = $1 AND " POOL_IS_DOWN ")"

int inventory_take(struct request *request, const char *node_id);

/* In the transaction. Gives a new array: the local node, or those that the statement selects. */
int inventory_select_nodes(struct request *request, const char *in_cluster, json_t **nodes);

/* These two run inside a transaction. The first fails if another instance may have replaced it. */
int inventory_require_whole(struct request *request);
int inventory_forget(struct sql_db *db);

/* A call to a node. Each has the full time, since a large node needs many. */
int inventory_ask(struct request *request, const char *node_id, const char *method,
                  const char *path, const json_t *body, json_t **reply);
