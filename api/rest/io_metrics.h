/* The metrics of IO and of workers, which come from the nodes at each scrape. */
#pragma once

#include "api/core/op.h"
#include "common/http/prometheus.h"

#define QUOTA_LABELS "tenant=\"%s\",quota=\"%s\""

/* Outside the transaction. Returns whether it has the IO of all tenants and volumes on those nodes.
 */
bool io_metrics_expose(struct op *op, const json_t *nodes, struct exposition *to);
