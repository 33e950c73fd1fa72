/* The NVMe front end: a session is a subsystem, and its attachments are the namespaces. */
#pragma once

#include "auth/dhchap.h"
#include "blockd/session.h"
#include "transport/nvme_rdma.h"

/* The discovery log, of which only a window is kept. */
struct nvme_discovery;

void nvme_discovery_add(struct nvme_discovery *discovery, const char *subsystem_nqn,
                        const struct rtrs_address *address, uint16_t port_id);

/* What the node decides. All of it runs on the transport's thread, which is also the one that frees
 * sessions, so a session stays valid until a call returns to the transport. */
struct nvme_target_ops {
    /* NULL unless it is the name of a session. Its geometry means something once it has a
     * controller. */
    struct session *(*find)(void *node, const char *subsystem_nqn, struct queue_geometry *geometry);

    /* Fills in the secrets that are valid, and hears when a host has shown one. */
    void (*get_secrets)(void *node, struct session *session, struct dhchap_parties *parties);
    int (*use_secret)(void *node, struct session *session, uint64_t generation);

    /* Like the transport's `admit`. */
    int (*admit)(void *node, struct session *session, const struct nvme_queue *queue,
                 struct queue_geometry *geometry);

    /* Returns how many of the wanted IO queues the controller may have: 0 if not even one fits. */
    unsigned (*grant_queues)(void *node, struct session *session, const struct nvme_queue *admin,
                             unsigned wanted);

    void (*discover)(void *node, const char *host_nqn, const struct rtrs_address *source,
                     struct nvme_discovery *discovery);
};

struct nvme_target {
    const struct nvme_target_ops *ops;
    void *node;
    /* Linux takes a cache to be the controller's, so one is announced if any pool has one. */
    bool has_cache;
    struct log_limit refusals;
};

/* For nvme_rdma_configure(). The target must outlive the transport. */
struct nvme_config nvme_target_config(struct nvme_target *target);

/* Whether the session is that host's, and open to it at that address. */
bool nvme_session_is_for(const struct session *session, const char *host_nqn,
                         const struct rtrs_address *source);
