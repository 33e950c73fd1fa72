/* Warnings that go with the answer to a change. Each runs inside a transaction. */
#pragma once

#include "api/core/op.h"

/* If a node could not be told of this tenant or policy. */
int warn_of_unreached_node(struct op *op, const char *id);

/* If this volume, or a volume with this policy, has a limit and is on a shared session. */
int warn_of_shared_session(struct op *op, const char *id);

/* When an NVMe host gets its queues, they are sized so that no command waits too long for QoS; see
 * quota/nvme_wait.h. The host then keeps them. */
enum nvme_occasion {
    NVME_LIMITS_CHANGED,  /* of a volume, a tenant or a policy */
    NVME_ATTACHED_ALONE,  /* a volume, in a dedicated session */
    NVME_ATTACHED_BESIDE, /* other volumes, whose queues fit the tenant's limits already */
};

/* If an NVMe command could wait too long under the limits of that object. */
int warn_of_nvme_wait(struct op *op, const char *id, enum nvme_occasion occasion);
