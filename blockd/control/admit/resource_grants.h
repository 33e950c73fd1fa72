/* What sessions are granted and use of their tenant's quotas and of the node's resources.
 *
 * A client is granted room for all the node's paths when its first one is admitted, so that it
 * never gets only some. It keeps that through outages and restarts, until it has closed its devices
 * and left, or its session has ended. */
#pragma once

#include "blockd/control/node.h"

/* Once the transport listens. */
void grants_init(struct node *node);

struct quota_amounts grant_for_all_paths(const struct node *node,
                                         const struct rtrs_resources *each_path);

/* What the session has to be granted for this path to be admitted. */
struct quota_amounts grant_for_path_locked(const struct node *node, const struct session *session,
                                           const struct rtrs_peer *peer, bool is_new_client);

/* The session's grant, raised where that is not enough for these. */
struct quota_amounts grant_covering_locked(const struct session *session,
                                           const struct rtrs_resources *resources);

bool grant_fits_locked(const struct node *node, const struct session *session,
                       const struct quota_amounts *wanted);

/* -EDQUOT, which the tenant's usage then shows, or -ENOMEM if it is the node that falls short. */
int grant_check_locked(struct node *node, struct session *session,
                       const struct quota_amounts *wanted, struct error *error);

int grant_check_nbd_locked(struct node *node, struct session *session);

/* A callback of the transport. */
void node_paths_changed(void *node, void *session, const struct rtrs_resources *held);

unsigned granted_paths_locked(const struct session *session);

/* Whether it is the turn of one more path. One that `is_known` has been granted before. */
bool session_take_connect_locked(struct node *node, struct session *session, bool is_known);
