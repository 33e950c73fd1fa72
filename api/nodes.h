#pragma once

#include "api/request.h"

/* Keeps what a node has reported. Does nothing if it has not answered. */
int nodes_record(sqlite3 *db, const struct node_status *status);

int nodes_get_readiness(struct request *request);
int nodes_list(struct request *request);
