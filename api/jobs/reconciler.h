/* Finishes the changes which a crash, an unreachable node or a long copy left unconfirmed, and
 * undoes those that a node refuses. */
#pragma once

#include "api/http/request.h"

/* Takes the changes above `after` and up to `until`, of one node or with NULL of all, oldest first
 * and past any that fail. Returns whether a node refused one. */
bool reconcile(struct api *api, const char *node_id, uint64_t after, uint64_t until);

/* A job for a crew. It leaves requests the time to push their own changes. */
void reconcile_node(void *api, const char *node_id);
