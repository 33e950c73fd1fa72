/* Checks that QoS settings can be enforced, and keeps the parts of the pools that tenants have
 * reserved. An operation makes its change and then calls this, inside one transaction that a
 * refusal rolls back.
 *
 * A tenant counts in every pool that holds a volume of it, or else in the default pool. There it
 * takes its own reservation or the sum of its volumes' reservations, whichever is more. */
#pragma once

#include "api/core/op.h"
#include "model/tenant_defaults.h"

/* After a change to a tenant or one of its volumes. Returns 1 if the volumes reserve more than the
 * tenant itself. */
int admission_check_tenant(struct op *op, const char *tenant_id);

/* After a volume or a snapshot has come into that pool. */
int admission_check_arrival(struct op *op, const struct volume *volume,
                            const struct node_pool *pool);

/* After volumes of the tenant have come into that pool. No other pool can cause a refusal, so
 * volumes can leave an overbooked one. */
int admission_check_pool(struct op *op, const char *tenant_id, const char *node_id,
                         const char *pool);

/* Refuses defaults that even the only tenant could not have. It reserves nothing. */
int admission_check_defaults(struct op *op, const struct tenant_defaults *defaults);

/* After a change to a policy or, with NULL, to a pool. The tenant defaults count as a user. */
int admission_check_users(struct op *op, const char *policy_id);

/* After a volume has gone. It refuses nothing, and only gives back. */
int admission_release(struct sql_db *db, const char *tenant_id);

/* Takes the settings of one tenant, or with NULL of all, as they are, and refuses nothing. */
int admission_recount(struct sql_db *db, const char *tenant_id);
