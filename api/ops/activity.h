/* What tenants and volumes use on the nodes now. */
#pragma once

#include "api/catalog/sql/table.h"
#include "api/core/op.h"

/* Outside the transaction. Gives a new array of one node's next items, for a tenant or with an
 * empty ID for all, or fails like fanout_get(). An item is a tenant or a volume that is in use.
 * Each has gained `tenant_id` and `tenant`, and a volume's also `volume_id` and `volume`. Moves the
 * page's key on, and returns 1 if there are more. */
int activity_fetch(struct op *op, const char *tenant_id, const char *node_id, struct page *page,
                   json_t **items);

/* Likewise for all nodes together, but it is called in the transaction. */
int activity_gather(struct op *op, const char *tenant_id, struct page *page, json_t **items);

/* Both give a new object. For a tenant, it is empty while no node answers. */
int usage_of_tenant(struct op *op, const char *tenant_id, json_t **usage);
int usage_of_volume(struct op *op, const char *volume_id, json_t **usage);
