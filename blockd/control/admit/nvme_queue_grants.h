/* How many queues an NVMe session gets, and how deep they are. */
#pragma once

#include "blockd/control/node.h"
#include "blockd/frontend/nvme_tcp/server.h"

/* A new object for the node's status, with the largest queues that any session gets. */
json_t *queues_describe_path(const struct options *options, const char *address, uint16_t port,
                             bool is_up);

/* How NVMe over TCP counts against quotas: a connection is a queue pair, and its buffers count as
 * pinned. */
struct rtrs_resources resources_of_tcp(struct nvme_tcp_usage usage);

/* Grants the controller at least one IO queue, or fails as grant_check_locked() does. If `admin` is
 * NULL, it only checks that the grant would fit. */
int queues_grant_first_locked(struct node *node, struct session *session,
                              const struct nvme_queue *admin, struct queue_geometry *geometry,
                              struct error *error);

/* Returns how many IO queues the controller gets, which is 0 only if not even one fits any more. */
unsigned queues_grant_more_locked(struct node *node, struct session *session,
                                  const struct nvme_queue *admin, unsigned wanted);
