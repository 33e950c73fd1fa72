/* Carries an object's unconfirmed change to its node and records the confirmation. Requests and the
 * reconciler share this code and may run it for one object at once: generations keep the node
 * right, and a confirmation counts only for the change that was sent. Call it outside a
 * transaction. */
#pragma once

#include "api/catalog/catalog.h"
#include "api/nodes/client.h"

/* Returns 0 once the change that it found, if any, has been confirmed. A creation may have been
 * replaced by a tombstone instead, so look at the object's state afterwards. Fails like
 * node_call(). */
int push_to(struct node_visit *visit, const char *node_id, const char *id);

/* For what lives on one node, whichever that is. */
static inline int push_object(struct node_visit *visit, const char *id)
{
    return push_to(visit, NULL, id);
}

/* For a tenant or a policy: to all nodes that are reachable, and past any that fail. Returns how
 * many that were. */
int push_to_holders(struct node_visit *visit, const char *id);

/* Completes a detach: ends the session, if this attachment was its last. */
int push_session_end(struct node_visit *visit, const char *attachment_id);

/* Whether the node has said no for good, so that nothing of the change has taken effect. */
static inline bool push_was_refused(int result)
{
    return result == -EPERM || result == -ENOENT;
}

/* Takes back a creation that failed, or a growth or rollback that was refused, and leaves to the
 * reconciler what it cannot finish now. Keeps the visit's problem. */
void push_undo(struct node_visit *visit, const char *id);
