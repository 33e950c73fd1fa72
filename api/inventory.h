/* Copies what the request's node has into the tables `node_objects` and `node_files`. The caller
 * holds the lock for maintenance, and is outside a transaction. */
#pragma once

#include "api/request.h"

/* NULL if the volume's pool has no data of it. */
#define FILE_SIZE_OF(volume)                                                                       \
    "(SELECT nullif(f.size_bytes, 0) FROM node_files f WHERE f.id = " volume                       \
    ".id AND f.pool = " volume ".pool)"

int inventory_take(struct request *request);

/* Inside a transaction. */
int inventory_forget(sqlite3 *db);

/* A call to that node. Each has the full time, since a large node needs many. */
int inventory_ask(struct request *request, const char *method, const char *path, const json_t *body,
                  json_t **reply);
