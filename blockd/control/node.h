/* The node: its durable share of the catalog, and the sessions and attachments that are live.
 *
 * Control threads and those that admit clients meet here, under `lock`. Workers never take it. It
 * is held across the node's own database, but never across a pool or a wait for a worker, so a
 * stalled volume delays neither other changes nor handshakes.
 *
 * A function whose name ends in `_locked` needs its caller to hold `lock`. */
#pragma once

#include "blockd/control/state/pools.h"
#include "blockd/frontend/nvme/target.h"
#include "blockd/options.h"
#include "blockd/session.h"
#include "common/http/server.h"
#include "common/lock.h"
#include "common/net/pinned_key.h"
#include "common/sql/sqlite.h"
#include "quota/ledger.h"

enum {
    MAX_ADVERTISED_PATHS = 6, /* as many as map_device takes */
};

/* The paths that clients are given. */
struct advertised {
    struct listener_config paths[MAX_ADVERTISED_PATHS];
    size_t count;
    bool is_down[MAX_ADVERTISED_PATHS]; /* under the node's lock */
};

struct node {
    /* Fixed once it has started. */
    const struct options *options;
    char id[ID_SIZE];
    struct credential_key key;
    int lock_fd;
    struct pool_slot pools[MAX_POOLS];
    size_t pool_count;
    bool lacks_records; /* it started as a restored node, which does not know what its pools hold */
    bool has_volumes;   /* it started with some, or may have */
    struct latch stopping;
    struct throttle throttle; /* its pools are in the order of `pools` */
    struct worker *workers;
    size_t worker_count;
    struct rtrs_server *transport;
    struct nvme_target nvme;
    struct advertised advertised[FABRIC_COUNT];
    struct mailbox alarm; /* woken when a volume fails */
    pthread_t recorder;
    struct nbd_server *nbd; /* NULL without a listener */

    char pin[KEY_PIN_SIZE];
    http_handler *handle_rpc; /* serves the node protocol */

    pthread_mutex_t membership_lock;    /* comes before `lock` */
    struct http_server *cluster_server; /* NULL unless it listens for berth-api over TLS */
    char cluster_address[ENDPOINT_TEXT_SIZE];
    struct log_limit cluster_failures;

    pthread_mutex_t lock;
    struct sql_db *db;
    struct ledger ledger; /* of the RDMA devices and of pinned memory */
    void *tenants, *sessions, *attachments,
        *volumes;              /* see common/index.h; volumes only while in use */
    struct log_limit refusals; /* the transport's thread only */
    bool is_recording;
    struct list object_locks;
    pthread_cond_t object_unlocked;
};

/* Holds the lock to the end of the scope. */
#define NODE_LOCKED(which) LOCKED(&(which)->lock)

/* After a failed start, too, node_stop() frees what there is. */
int node_start(struct node *node, const struct options *options, struct error *error);
void node_stop(struct node *node);

/* In place of node_start(): takes the identity in --restore, and serves nothing. */
int node_restore(struct node *node, const struct options *options, struct error *error);
