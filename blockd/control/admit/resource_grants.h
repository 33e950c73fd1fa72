/* What sessions are granted and use of their tenant's quotas and of the node's resources.
 *
 * A client is granted room for all the node's paths when its first path is admitted, so that it
 * never gets only some of them. It keeps that grant through outages and restarts, until it has
 * closed its devices and left, or its session has ended. */
#pragma once

#include "blockd/control/node.h"

/* Call it once the transport listens, since the node's limits depend on its devices. */
void grants_init(struct node *node);

struct quota_amounts grant_for_all_paths(const struct node *node,
                                         const struct rtrs_resources *each_path);

/* What the session has to be granted for this path to be admitted. */
struct quota_amounts grant_for_path_locked(const struct node *node, const struct session *session,
                                           const struct rtrs_peer *peer, bool is_new_client);

/* The session's grant, raised wherever it does not cover `resources`. */
struct quota_amounts grant_covering_locked(const struct session *session,
                                           const struct rtrs_resources *resources);

bool grant_fits_locked(struct node *node, const struct session *session,
                       const struct quota_amounts *wanted);

/* Returns -EDQUOT if the tenant's quota falls short, and records that for the tenant's usage.
 * Returns -ENOMEM if the node's resources fall short. */
int grant_check_locked(struct node *node, struct session *session,
                       const struct quota_amounts *wanted, struct error *error);

int grant_check_nbd_locked(struct node *node, struct session *session);

/* A callback of the transports. */
void node_paths_changed(void *node, void *session, const struct rtrs_resources *held);

unsigned granted_paths_locked(const struct session *session);

/* Whether the rate limit on connects lets the session have one more path now. A path that
 * `is_known` is covered by an earlier grant. */
bool session_take_connect_locked(struct node *node, struct session *session, bool is_known);
