/* NVMe sessions: their credentials, and what the front end asks of the node. */
#pragma once

#include "blockd/control/admit/credentials.h"

extern const struct nvme_target_ops subsystem_ops;

/* Sets `reply` to a new object. */
int subsystem_issue_credential_locked(struct node *node, struct session *session,
                                      const struct credential_request *request, json_t **reply,
                                      struct problem *problem);
