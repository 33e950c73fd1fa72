/* Whether a host can use a node with a protocol, as far as their reports tell. */
#pragma once

#include "model/host.h"
#include "model/storage_node.h"

/* A host, as one tenant may use it. */
struct host_profile {
    struct abilities abilities;
    bool is_admitted_by_address;
    const char *address; /* as `reported_from` in struct host */
};

/* In the order of how close the host comes to connecting. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_AUTHENTICATION,
    OBSTACLE_NVME_TLS,
    OBSTACLE_FUSED_READS,
    OBSTACLE_KERNEL_WITHOUT_TLS,
    OBSTACLE_OTHER_MACHINE,
    OBSTACLE_SAME_MACHINE,
    OBSTACLE_LISTENER_DOWN,
    OBSTACLE_NO_LISTENER,
    OBSTACLE_NO_DRIVER,
};

/* One listener that the host can use is enough. Returns an obstacle, or -ENOMEM. */
int fit_find_obstacle(const struct host_profile *host, const struct storage_node *node,
                      enum protocol protocol);

/* A part of a sentence, with the remedy if that is not obvious. */
const char *obstacle_text(enum obstacle obstacle);
