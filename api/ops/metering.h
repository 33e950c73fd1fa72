/* Counters for billing. The catalog has the byte-hours, and the nodes the operations and bytes. */
#pragma once

#include "api/http/request.h"

/* Outside a transaction. Brings what the catalog has of that node up to date. */
int metering_collect_all(struct node_visit *visit, const char *node_id);

int metering_get(struct request *request);
int metering_list(struct request *request);
