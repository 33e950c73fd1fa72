/* Counters for billing. The catalog has the byte-hours, and the node the operations and bytes. */
#pragma once

#include "api/request.h"

int metering_get(struct request *request);
int metering_list(struct request *request);
