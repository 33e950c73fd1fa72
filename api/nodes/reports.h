/* Puts what nodes have reported into the catalog. All of this runs inside a transaction. */
#pragma once

#include "api/nodes/status.h"

/* With a reason, the node counts as unreachable although it has answered. */
int report_record(struct sql_db *db, const struct node_status *status,
                  const char *out_of_service_reason);

/* Returns 1 if the node had not been silent before. */
int report_record_silence(struct sql_db *db, const char *node_id);

/* Outside a cluster: the status, which may be zeroed, is of the only node that can answer. */
int report_record_local(struct sql_db *db, const struct node_status *status);

/* Whether recording this status would leave the listeners, and the health of all pools and volumes,
 * as they are. It only reads. */
int report_health_is_recorded(struct sql_db *db, const struct node_status *status);
