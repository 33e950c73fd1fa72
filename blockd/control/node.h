/* The node: its durable share of the catalog, and the sessions and attachments that are live.
 *
 * Control threads and those that admit clients meet here, under `lock`. Workers never take it. It
 * is held across the node's own database, but never across a pool or a wait for a worker, so a
 * stalled volume delays neither other changes nor handshakes. */
#pragma once

#include "blockd/control/state/pools.h"
#include "blockd/control/state/tenants.h"
#include "blockd/frontend/nvme/target.h"
#include "blockd/options.h"
#include "blockd/session.h"
#include "common/http/problem.h"
#include "common/http/server.h"
#include "common/lock.h"
#include "common/net/pinned_key.h"
#include "common/sql/sqlite.h"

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
    struct list claims;
    pthread_cond_t claim_released;
};

/* What every message from the catalog carries. */
struct change {
    const char *id;
    const char *epoch;
    uint64_t restores, generation, horizon;
    bool deleted;
    bool has_moved;          /* of a tombstone: another node serves it now */
    const char *message;     /* the object's fields, as JSON */
    uint64_t deadline_ms;    /* after which it answers `busy` */
    bool may_return;         /* it has been on other nodes, and so may follow its tombstone */
    bool may_wait;           /* for a copy */
    struct problem *problem; /* for the reason of a refusal */
};

struct qos_spec {
    struct qos own;
    const char *policy_id; /* or NULL */
};

struct tenant_spec {
    struct quota_amounts limits; /* its capacity is only what rates per GiB go by */
    struct qos_spec qos;
    const json_t *share; /* or NULL for all */
};

struct volume_spec {
    struct qos_spec qos;
    const char *pool;
    uint64_t size_bytes;
    bool thick;
    const char *source_id; /* what to fill it from, unless it has that revision; or NULL */
    uint64_t revision;
    bool has_data;             /* the catalog has seen it whole, so it must not be made afresh */
    uint64_t confirmed_bytes;  /* how large that data is, which is less while it is to grow */
    bool has_failed;           /* as the node has once reported; it counts only without a record */
    bool is_lost;              /* the operator has given it up */
    uint64_t block_bytes;      /* 0 for its source's or its pool's */
    uint64_t term;             /* grows each time that it changes its node or pool */
    const char *move_id;       /* the copy that is to become it, or NULL */
    const char *previous_pool; /* where that leaves old data on this node, or NULL */
};

struct volume_record {
    struct volume_shape shape;
    struct pool *pool; /* it may be a stand-in; see pools.h */
    uint32_t block_bytes;
    uint64_t revision;
    bool has_failed, is_damaged, is_lost;
    bool is_unmeasured;  /* its size is from a catalog that may be old, and its pool was missing */
    bool is_unpublished; /* a rollback has been decided, and may have yet to take effect */
};

#define VOLUME_IS_LOST "is_lost = 1, is_damaged = 0, has_failed = 0, is_unpublished = 0"

/* How far the node has followed its catalog. */
struct node_history {
    char epoch[ID_SIZE]; /* empty until there has been a change */
    uint64_t restores, generation;
    bool restored; /* from a backup, and not yet adopted */
};

struct session_spec {
    const char *tenant_id;
    const char *nvme_host_id; /* NULL unless it is for NVMe */
    struct nvme_access nvme_access;
};

struct attachment_spec {
    const char *session_id, *volume_id;
    uint32_t device_id;
    enum access_mode mode;
};

struct credential_request {
    uint64_t replaces; /* 0 to leave a usable or spent one as it is */
    bool force;
    bool fuses_reads;     /* for a name that no client has used yet */
    uint64_t connections; /* of each path, if the quotas are to be checked for a map */
};

struct issued_export {
    char name[CREDENTIAL_NAME_SIZE];
    char tls_key[2 * EXPORT_KEY_BYTES + 1];
};

/* Holds the lock to the end of the scope. */
#define NODE_LOCKED(which) LOCKED(&(which)->lock)

/* node.c. After a failed start, too, node_stop() frees what there is. */
int node_start(struct node *node, const struct options *options, struct error *error);
void node_stop(struct node *node);

/* In place of node_start(): takes the identity in --restore, and serves nothing. */
int node_restore(struct node *node, const struct options *options, struct error *error);

/* supervision.c. Returns once the node is told to stop. */
int node_supervise(struct node *node, struct configuration *config, struct error *error);

/* schema.c */
extern const char *const access_mode_names[]; /* as stored and as sent; ends with NULL */
int node_open_database(struct node *node, struct error *error);
int node_take_identity(struct node *node, struct error *error);
bool node_database_is_full(struct node *node); /* see sqlite_reserve.h */

/* backup.c */
int node_read_backup(struct node *node, struct error *error);

/* membership.c. Once the node has joined a cluster, it listens for berth-api over TLS. The second
 * starts that unless it runs, and logs a failure. */
int membership_make_key(struct node *node, struct error *error);
void membership_keep_up(struct node *node);
void membership_stop(struct node *node);

/* releases.c. Both take a tombstone with `has_moved`, and keep all data. */
int session_hand_over(struct node *node, const struct change *change);
int volume_hand_over(struct node *node, const struct change *change);

/* demand.c. With the lock held. Gives a new object, or NULL. */
json_t *demand_describe(const struct tenant *tenant);

/* metering.c. With the lock held: stores the counts of IO of one tenant, or with NULL of all. */
int metering_store(struct node *node, const char *only_id);

/* listeners.c */
int node_listen(struct node *node, struct error *error);

/* exports.c */
int node_listen_for_nbd(struct node *node, struct error *error);
void attachment_export(const struct node *node, const char *id, struct issued_export *issued);

/* change.c. A claim keeps other changes off one object, while the lock comes and goes. */
struct claim {
    struct node *node; /* NULL unless it is held */
    const char *id;
    struct list link;
};

int claim_take(struct claim *claim, struct node *node, const char *id, const struct change *change);
void claim_release(struct claim *claim);

/* Claims the object and checks that the change is neither foreign nor overtaken. */
int change_begin(struct node *node, const struct change *change, struct claim *claim);

/* With the lock held: runs the statement, if any, and records the change, in one transaction. */
#define change_commit(node, change, sql, ...)                                                      \
    change_commit_values(node, change, sql, SQL_VALUES(__VA_ARGS__))
int change_commit_values(struct node *node, const struct change *change, const char *sql,
                         const struct sql_value *values);

/* With the lock held: fails with `in_use` if the query, given the object's ID, finds a row. */
int change_require_unused(struct node *node, const struct change *change, const char *sql);
int change_conflict(const struct change *change);

int change_read_history(struct node *node, struct node_history *history);

/* volumes.c, for snapshots too. The functions for changes expect change_begin() to have succeeded.
 * While a copy goes on, the first gives -EINPROGRESS and a percentage. */
int volume_put(struct node *node, const struct change *change, const struct volume_spec *spec,
               unsigned *percent);

/* volume_records.c. The last two are for rollbacks that have been recorded; see volumes.c. */
int volume_load_record(struct node *node, const char *id, struct volume_record *record);
int volume_store_record(struct node *node, const struct change *change,
                        const struct volume_record *record, const struct qos_spec *settings);
int volume_require_detached(struct node *node, const struct change *change);
int volume_publish(struct node *node, struct volume_record *record); /* unless it is published */
int volumes_publish_all(struct node *node, const char *pool);

/* volume_removal.c. The caller has claimed the ID. */
int volume_delete(struct node *node, const struct change *change, uint64_t term);
int volume_destroy_in(struct pool *pool, const char *id, uint64_t term);
int volume_drop_unpublished(struct node *node, const struct change *change);

/* In `own`, which may be NULL, and in the local pools, which may have held the source. */
void volume_abandon_fills(struct node *node, const char *id, const struct pool *own);

/* damage.c. STORE_DAMAGED unless the pool has that much data under the ID. */
int damage_inspect(struct pool *pool, const char *id, uint64_t size_bytes);

/* Likewise, and remembers the finding. The caller has claimed the volume. */
int damage_require_none(struct node *node, struct volume_record *record);
void damage_look_for(struct node *node, const char *id);

/* open_volumes.c */

/* Opens the volume unless it is in use already. The caller has claimed it, or is alone. One that
 * cannot be opened comes out without a store, and also failed unless its pool is missing. -ENOENT
 * means that there is no such one. */
int volume_acquire(struct node *node, const char *id, struct volume **volume);

/* Says why a volume that has been acquired cannot be used, or returns 0. */
int volume_require_usable(struct node *node, struct volume *volume);

/* Opens an attached volume whose pool has been missing. */
void volume_resume(struct node *node, const char *id);

/* Whether a killed server may still have IO under way on it. */
bool volume_is_held_elsewhere(struct node *node, const struct volume *volume);
void volume_release(struct node *node, struct volume *volume);
void volumes_free_all(struct node *node);

/* health.c */
enum {
    HEALTH_CHECK_MS = 2000
};

/* Looks at the paths and the volumes. Call it that often. */
void health_check(struct node *node);

/* failures.c */

/* With the lock held: makes a failure that may have lost writes outlast a restart. */
void health_record_failure(struct node *node, struct volume *volume);
int health_clear_failure(struct node *node, const struct change *change);

/* Makes what a write-back volume has in its cache durable, or fails the volume. It blocks. */
void health_sync(struct volume *volume);

/* Failures are recorded between these two. The second syncs all, once the workers have stopped. */
int health_start(struct node *node);
void health_stop(struct node *node);

/* sessions.c */
int session_put(struct node *node, const struct change *change, const struct session_spec *spec);
int session_delete(struct node *node, const struct change *change);
int sessions_load(struct node *node);
void node_session_ended(void *node, void *session);

/* With the lock held: frees a session that has neither paths nor NBD connections any more. */
void session_free_if_gone(struct node *node, struct session *session);

/* credentials.c. The first gives a new object, and the next two need the lock. */
int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request, json_t **reply,
                             struct problem *problem);
int session_store_credential(struct node *node, struct session *session,
                             const struct credential_state *state, struct rtrs_geometry geometry);

/* Whether it is the turn of one more path. One that `is_known` has been granted before. */
bool session_take_connect(struct node *node, struct session *session, bool is_known);
unsigned node_recognise(void *node, const struct rtrs_client_id *client, uint32_t connections,
                        struct rtrs_geometry *geometry);
int node_admit(void *node, const struct rtrs_peer *peer, struct rtrs_session **paths);

/* attachments.c */
int attachment_put(struct node *node, const struct change *change,
                   const struct attachment_spec *spec);
int attachment_delete(struct node *node, const struct change *change);
int attachments_load(struct node *node);

/* tenants.c. The last four need the lock. */
int tenant_put(struct node *node, const struct change *change, const struct tenant_spec *spec);
int tenant_delete(struct node *node, const struct change *change);
struct tenant *tenant_get(struct node *node, const char *id); /* NULL without memory */
void tenant_release(struct node *node, struct tenant *tenant);
int tenant_apply(struct node *node, const char *id);
void tenant_add_up_io(const struct tenant *tenant, struct io_totals totals[QOS_LANE_COUNT]);

/* settings.c. All but the first two need the lock. */
int policy_put(struct node *node, const struct change *change, const struct qos *qos);
int pool_put(struct node *node, const struct change *change, const char *name,
             const struct qos_capacity *capacity);
int settings_load(struct node *node);
int volume_apply_qos(struct node *node, const char *id);

/* Takes a row that starts with a policy's settings, an object's own, and its size. */
int settings_resolve_row(struct sql_row *row, struct qos *qos);

/* -EXDEV if the volume is in use by another tenant. */
int volume_enter_scheduler(struct node *node, struct volume *volume, struct tenant *tenant);
void volume_leave_scheduler(struct node *node, struct volume *volume);
