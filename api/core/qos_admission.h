/* Whether QoS settings can be enforced, and the parts of the pools that tenants have reserved. A
 * request makes its change and then calls this, inside one transaction that a refusal rolls back.
 *
 * A tenant counts in every pool that holds a volume of it, or else in the default pool. There it
 * takes its own reservation or the sum of its volumes', whichever is more. */
#pragma once

#include "api/http/request.h"

/* After a change to the request's tenant or one of its volumes. Returns 1 if the volumes reserve
 * more than the tenant itself. */
int admission_check_tenant(struct request *request);

/* After a volume or a snapshot of the request's tenant has come into its pool. */
int admission_check_arrival(struct request *request, const char *volume_id);

/* After volumes of the request's tenant have come into that pool. No other pool can be the reason
 * for a refusal, so an overbooked one can be left. */
int admission_check_pool(struct request *request, const char *node_id, const char *pool);

/* After a change to a policy or, with NULL, to a pool. */
int admission_check_users(struct request *request, const char *policy_id);

/* After a volume has gone. It refuses nothing, and only gives back. */
int admission_release(struct sql_db *db, const char *tenant_id);

/* Takes the settings of one tenant, or with NULL of all, as they are, and refuses nothing. */
int admission_recount(struct sql_db *db, const char *tenant_id);
