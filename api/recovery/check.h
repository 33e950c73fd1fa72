/* Compares the catalog with the nodes' records and pools, while the service runs. */
#pragma once

#include "api/core/op.h"

/* Gives a new object with the findings, as the REST API answers it. */
int check_nodes(struct op *op, bool repairs, json_t **report);

/* Deletes data that the catalog does not know. This is the only way in which a finding leads to the
 * loss of data. `node` is a name or an ID, or NULL for the only node. */
int check_delete_orphan(struct op *op, const char *node, const char *id);
