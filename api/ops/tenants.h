/* Creates, changes and deletes tenants. Each function returns inside a transaction.
 *
 * `names_limits` says that the request has a quota or QoS in it, or takes one from the defaults.
 * Such a request may be the repeat of one that the nodes have not confirmed, so it succeeds only
 * once they have. */
#pragma once

#include "api/core/op.h"
#include "model/tenant.h"

/* Takes a record from tenant_draft(). Returns 1 if it has made the tenant, and 0 if an earlier
 * request for the same thing has. Either way it gives the ID. */
int tenant_create(struct op *op, struct tenant *wanted, bool names_limits, char id[ID_SIZE]);

/* Takes a tenant from tenant_load_unless_deleting(), and a copy of it with the changes. */
int tenant_change(struct op *op, const struct tenant *old, struct tenant *new, bool names_limits);

/* For a tenant that has nothing left. */
int tenant_delete(struct op *op, const char *id);

/* For a suspended tenant, with all that it has. Housekeeping then empties and removes it. */
int tenant_delete_by_force(struct op *op, const char *id);
