/* The nodes' pools, and the capacities that QoS shares out. */
#pragma once

#include "api/http/request.h"

/* SQL for a row of `pools` whose files cannot be read. */
#define POOL_IS_DOWN "health IN ('missing', 'failed')"

/* The node of the pool in the path. It may come out empty if no node has that pool. */
int pools_find_node(struct request *request, char node_id[ID_SIZE]);

int pools_list(struct request *request);
int pools_get(struct request *request);
int pools_update(struct request *request);
int pools_measure(struct request *request);

/* pool_abandon.c */
int pools_abandon(struct request *request);
