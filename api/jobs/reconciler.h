/* Finishes the changes that a crash, an unreachable node or a long copy has left unconfirmed, and
 * undoes those that a node refuses. */
#pragma once

#include "api/core/service.h"

/* Takes the changes above `after` and up to `until`, of one node or with NULL of all. It goes from
 * the oldest, and past any that fail. In a long queue of one node, tenants with few changes go
 * ahead. Returns whether a node refused one. */
bool reconcile(struct service *service, const char *node_id, uint64_t after, uint64_t until);

/* The job. It leaves requests the time to push their own changes. */
void reconcile_node(void *service, const char *node_id);
