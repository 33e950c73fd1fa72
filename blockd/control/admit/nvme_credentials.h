/* NVMe sessions: their credentials, and what the front end asks of the node. */
#pragma once

#include "blockd/control/node.h"

extern const struct nvme_target_ops subsystem_ops;

/* With the lock held, as is the rest. Gives a new object. */
int subsystem_issue_credential(struct node *node, struct session *session,
                               const struct credential_request *request, json_t **reply,
                               struct problem *problem);

/* queue_grants.c: how many queues a session gets, and how deep they are. */

/* The largest that any session gets. */
struct rtrs_geometry queues_largest_geometry(const struct options *options);

/* Grants the controller at least one IO queue, or fails as grant_check() does. Without a
 * controller, it only checks that. */
int queues_grant_first(struct node *node, struct session *session, const struct nvme_queue *admin,
                       struct rtrs_geometry *geometry, struct error *error);

/* Returns how many the controller gets. It is 0 only if not even one fits any more. */
unsigned queues_grant_more(struct node *node, struct session *session,
                           const struct nvme_queue *admin, unsigned wanted);
