/* Finds the session for an attachment. */
#pragma once

#include "api/core/op.h"
#include "model/attachment.h"

/* Takes the attachment's `tenant_id`, `host_id`, `protocol` and `dedicated`, and sets its
 * `session_id` and `device_id`. It joins the shared session for that pool's node, or else starts a
 * new session. */
int session_take_slot(struct op *op, const struct node_pool *pool, struct attachment *attachment);
