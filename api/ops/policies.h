/* Creates, changes and deletes QoS policies. Each function returns inside a transaction. */
#pragma once

#include "api/core/op.h"

/* Takes a name and QoS, and sets the ID. Returns 1 if it has made the policy, and 0 if an earlier
 * request for the same thing has. */
int policy_create(struct op *op, struct policy *wanted);

int policy_change(struct op *op, const struct policy *old, const struct policy *new);

/* By its name or its ID. It may be gone already. */
int policy_delete(struct op *op, const char *name);
