/* The tenants and volumes that are in use, with their IO as the nodes see it now. */
#pragma once

#include "api/http/reply.h"

/* Gives a new array of the node's next items, for the request's tenant or for all, or fails like
 * fanout_get(). Each has gained `tenant_id` and `tenant`, and a volume's also `volume_id` and
 * `volume`. Moves the page's key on, and returns 1 if there are more. Call it outside the
 * transaction. */
int activity_fetch(struct request *request, const char *node_id, struct page *page, json_t **items);

int activity_list(struct request *request);
