/* Keeping what nodes have reported. All of this runs inside a transaction. */
#pragma once

#include "api/nodes/status.h"
#include "common/sql/sql.h"

#define NODE_MISMATCHED "catalog_mismatch"
#define NODE_INCOMPATIBLE "incompatible"

/* With `trouble`, the node counts as unreachable although it has answered. */
int node_record(struct sql_db *db, const struct node_status *status, const char *trouble);

/* Returns 1 if that is news. */
int node_record_silence(struct sql_db *db, const char *node_id);

/* Outside a cluster: the status, which may be zeroed, is of the only node that can answer. */
int node_record_local(struct sql_db *db, const struct node_status *status);
