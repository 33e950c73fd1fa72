/* What changes to tenants, policies, pools and volumes have in common. */
#pragma once

#include "api/core/op.h"

/* Looks up the policy that `policy_name` stands for, which may be a name, an ID or empty. */
int settings_find_policy(struct op *op, struct qos_settings *settings);

/* Records that the subscribers of a tenant or a policy must be told of it. A single server's node
 * always is one, and has to be there. */
int settings_record_change(struct op *op, const char *id);

/* Commits, has the nodes confirm the object, and begins a new transaction. After a failure the
 * reconciler goes on. */
int settings_commit_and_push(struct op *op, const char *id);
