/* Brings an outdated catalog up to date from its nodes, one by one. Each has the last word on its
 * volumes, snapshots, sessions and attachments. It deletes no data and lifts no fence, and it can
 * be repeated after a failure at any point. */
#pragma once

#include "api/http/request.h"

int adoption_run(struct request *request);

/* adoption_script.c: rewrites the catalog from the inventory, inside a
 * transaction. */
int adoption_apply(struct sql_db *db, const char *node_id, uint64_t restores, uint64_t generation);
