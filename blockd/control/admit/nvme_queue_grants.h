/* How many queues an NVMe session gets, and how deep they are. */
#pragma once

#include "blockd/control/node.h"

/* The largest geometry that any session gets. */
struct queue_geometry queues_largest_geometry(const struct options *options);

/* Grants the controller at least one IO queue, or fails as grant_check_locked() does. If `admin` is
 * NULL, it only checks that the grant would fit. */
int queues_grant_first_locked(struct node *node, struct session *session,
                              const struct nvme_queue *admin, struct queue_geometry *geometry,
                              struct error *error);

/* Returns how many IO queues the controller gets, which is 0 only if not even one fits any more. */
unsigned queues_grant_more_locked(struct node *node, struct session *session,
                                  const struct nvme_queue *admin, unsigned wanted);
