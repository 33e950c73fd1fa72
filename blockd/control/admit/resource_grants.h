/* What sessions are granted and use of their tenant's quotas and of the node's resources.
 *
 * A client is granted room for all the node's paths when its first one is admitted, so that it
 * never gets only some. It keeps that through outages and restarts, until it has closed its devices
 * and left, or its session has ended. All but the transport's callback need the node's lock. */
#pragma once

#include "blockd/control/node.h"

/* Once the transport listens. */
void grants_init(struct node *node);

struct quota_amounts grant_for_all_paths(const struct node *node,
                                         const struct rtrs_resources *each_path);

/* What the session has to be granted for this path to be admitted. */
struct quota_amounts grant_for_path(const struct node *node, const struct session *session,
                                    const struct rtrs_peer *peer, bool is_new_client);

/* The session's grant, raised where that is not enough for these. */
struct quota_amounts grant_covering(const struct session *session,
                                    const struct rtrs_resources *resources);

bool grant_fits(const struct node *node, const struct session *session,
                const struct quota_amounts *wanted);

/* -EDQUOT, which the tenant's usage then shows, or -ENOMEM if it is the node that falls short. */
int grant_check(struct node *node, struct session *session, const struct quota_amounts *wanted,
                struct error *error);

/* The first also stores it. */
int grant_set(struct node *node, struct session *session, const struct quota_amounts *granted);
void grant_restore(struct node *node, struct session *session, const struct quota_amounts *granted);

void grant_end(struct node *node, struct session *session);
void node_paths_changed(void *node, void *session, const struct rtrs_resources *held);

/* An NBD attachment counts as a session while it is connected. Nothing is held for it. */
int grant_check_nbd(struct node *node, struct session *session);
void grant_nbd_joined(struct node *node, struct session *session);
void grant_nbd_left(struct node *node, struct session *session);
