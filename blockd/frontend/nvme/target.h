/* The NVMe front end: a session is a subsystem, and its attachments are the namespaces. It is the
 * command layer of transport/nvme_queue.h, and works with any transport that implements that. */
#pragma once

#include "auth/dhchap.h"
#include "blockd/session.h"
#include "transport/nvme_queue.h"

/* The discovery log while a host reads it. Only the part that the host has asked for is kept. */
struct nvme_discovery;

/* Lists one address of a subsystem, on the transport through which the host is asking. */
void nvme_discovery_add(struct nvme_discovery *discovery, const char *subsystem_nqn,
                        const union endpoint *address, uint16_t port_id, bool requires_tls);

/* What the node decides. All of it runs on the transport's server thread. A session that `find` has
 * returned must stay valid until that thread is back in its event loop, and after that for as long
 * as the session has an admitted queue. That needs no lock, because the same thread is
 * the one that frees the transport's sessions. */
struct nvme_target_ops {
    /* Returns the transport's session with that NQN, or NULL. Its geometry is meaningful only once
     * the session has a controller. */
    struct session *(*find)(void *node, const char *subsystem_nqn, struct queue_geometry *geometry);

    /* Fills in the secrets that are valid now. */
    void (*get_secrets)(void *node, struct session *session, struct dhchap_parties *parties);

    /* Records that a host has proved the secret of `generation`, on a connection whose TLS key is
     * of `key_generation`, which is 0 without TLS. */
    int (*use_secret)(void *node, struct session *session, uint64_t generation,
                      uint64_t key_generation);

    /* Returns like `admit` in struct nvme_ops. On success it sets the session's geometry, and the
     * `transport_session` of struct nvme_admission. */
    int (*admit)(void *node, struct session *session, const struct nvme_queue *queue,
                 struct queue_geometry *geometry, void **transport_session);

    /* Returns how many of the wanted IO queues the controller may have: 0 if not even one fits. */
    unsigned (*grant_queues)(void *node, struct session *session, const struct nvme_queue *admin,
                             unsigned wanted);

    /* Calls nvme_discovery_add() for each address of each subsystem that the host may know of. */
    void (*discover)(void *node, const char *host_nqn, const union endpoint *source,
                     struct nvme_discovery *discovery);
};

/* The front end's state for one transport. */
struct nvme_target {
    const struct nvme_target_ops *ops;
    void *node;
    /* Linux takes a write cache to belong to the controller and not to a namespace, so controllers
     * announce one if any pool has one. */
    bool has_cache;

    /* Private, and owned by the server thread. */
    struct list controllers;
};

/* Initialises the private fields, and returns what the transport has to be configured with. The
 * target must outlive the transport. */
struct nvme_config nvme_target_config(struct nvme_target *target);

/* Whether the session belongs to the host with that NQN, and lets it in from that address. */
bool nvme_session_is_for(const struct session *session, const char *host_nqn,
                         const union endpoint *source);

/* On the server thread. Counts the session's controllers, and the IO queues that they are allowed.
 * It leaves out the controller of `admin`, and the controller that `admin` is about to replace. */
void nvme_count_other_controllers(const struct nvme_queue *admin, const struct session *session,
                                  unsigned *controllers, unsigned *io_queues);
