/* The nodes' pools, and the capacities that QoS shares out. */
#pragma once

#include "api/request.h"

int pools_list(struct request *request);
int pools_get(struct request *request);
int pools_update(struct request *request);
int pools_measure(struct request *request);
