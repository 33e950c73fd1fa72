/* The node: its durable part of the catalog, and its live sessions and attachments.
 *
 * Control threads and the threads that admit clients share this state under `lock`. Workers never
 * take the lock. It is held across calls to the node's own database, but never across a call to a
 * pool or a wait for a worker, so a stalled volume delays neither other changes nor handshakes.
 *
 * A function whose name ends in `_locked` needs its caller to hold `lock`. */
#pragma once

#include "blockd/control/rdma_ports.h"
#include "blockd/control/state/holdings.h"
#include "blockd/control/state/pools.h"
#include "blockd/frontend/nvme/target.h"
#include "blockd/options.h"
#include "blockd/session.h"
#include "common/http/server.h"
#include "common/lock.h"
#include "common/net/pinned_key.h"
#include "common/sql/sqlite.h"
#include "quota/ledger.h"

/* The paths that clients are given. */
struct advertised {
    struct listener_config paths[MAX_ADVERTISED_PATHS];
    size_t count;
    bool is_unfit[MAX_LISTENERS]; /* of the listeners in the options: no device can serve it */
    /* The main thread changes these, under the node's lock. */
    bool is_down[MAX_ADVERTISED_PATHS];
    enum port_fitness fitness[MAX_ADVERTISED_PATHS];
};

struct node {
    /* Constant once the node has started. */
    const struct options *options;
    char id[ID_SIZE];
    struct credential_key key;
    int lock_fd;
    struct pool_slot pools[MAX_POOLS];
    size_t pool_count;
    bool lacks_records; /* it was restored, and does not know yet what its pools hold */
    bool has_volumes;   /* it had volumes at its start, or `lacks_records` */
    struct latch stopping;
    struct throttle throttle; /* its pools are in the order of `pools` */
    struct worker *workers;
    size_t worker_count;
    cpu_set_t near_cpus; /* on the NUMA nodes of its RDMA cards, or else all that it may use */
    struct rtrs_server *transport;
    struct nvme_target nvme[NVME_MEDIUM_COUNT];
    struct nvme_tcp_server *nvme_tcp_server;
    atomic_bool is_nvme_tcp_down[MAX_ADVERTISED_PATHS]; /* for each listener */
    struct advertised advertised[FABRIC_COUNT];
    struct mailbox alarm; /* woken when a volume fails */
    pthread_t recorder;
    struct nbd_server *nbd; /* NULL without a listener */

    char pin[KEY_PIN_SIZE];
    http_handler *handle_rpc; /* serves the node protocol */

    pthread_mutex_t membership_lock;    /* taken before `lock` */
    struct http_server *cluster_server; /* NULL unless it listens for berth-api over TLS */
    char cluster_address[ENDPOINT_TEXT_SIZE];

    pthread_mutex_t lock;
    struct sql_db *db;
    struct ledger ledger;     /* the RDMA devices' resources, and pinned memory */
    struct ledger tcp_ledger; /* the connections and buffers of NVMe over TCP */
    struct holdings_ledger holdings;
    void *tenants, *sessions, *attachments,
        *volumes; /* indices of common/index.h; only volumes in use are listed */
    bool is_recording;
    struct list object_locks;
    pthread_cond_t object_unlocked;
};

/* The node's resources from which the session's grant comes. */
static inline struct ledger *node_ledger_of(struct node *node, const struct session *session)
{
    return session_is_nvme_tcp(session) ? &node->tcp_ledger : &node->ledger;
}

/* Holds the lock to the end of the scope. */
#define NODE_LOCKED(which) LOCKED(&(which)->lock)

/* Call node_stop() even if the start has failed. It frees whatever has been set up. */
int node_start(struct node *node, const struct options *options, struct error *error);
void node_stop(struct node *node);

/* Call this instead of node_start(). It restores the node's identity from the --restore file, and
 * serves nothing. */
int node_restore(struct node *node, const struct options *options, struct error *error);
