/* Carries an object's unconfirmed change to its node, and records the confirmation. Operations and
 * the reconciler share this code, and may run it for one object at once: generations keep the node
 * right, and a confirmation counts only for the change that was sent. Call all of this outside a
 * transaction. */
#pragma once

#include "api/nodes/client.h"

/* Returns 0 once the change that it found, if any, has been confirmed. A creation may have been
 * replaced by a tombstone instead, so look at the object's state afterwards. Fails like
 * node_send(). */
int push_to(struct node_calls *calls, const char *node_id, const char *id);

/* For an object that lives on one node, whichever that is. */
static inline int push_object(struct node_calls *calls, const char *id)
{
    return push_to(calls, NULL, id);
}

/* For a tenant or a policy. It tries every reachable node, even after one has failed, and returns
 * how many there were. */
int push_to_subscribers(struct node_calls *calls, const char *id);

/* Divides a tenant's shares and tells the nodes, until nothing is left to hand on. What fails is
 * left to the reconciler, and sets no problem. */
void push_shares(struct node_calls *calls, const char *tenant_id);

/* Completes a detach: ends the session, if this attachment was its last. */
int push_session_end(struct node_calls *calls, const char *attachment_id);

/* Whether the node has said no for good, so that nothing of the change has taken effect. */
static inline bool push_was_refused(int result)
{
    return result == -EPERM || result == -ENOENT;
}

/* Takes back a creation that failed, or a growth or a rollback that was refused. What it cannot
 * finish now is left to the reconciler. The problem stays as it is. */
void push_undo(struct node_calls *calls, const char *id);
