/* Starting and stopping the node. */
#include "blockd/control/node.h"

#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/admit/rnbd_credentials.h"
#include "blockd/control/listen_cluster.h"
#include "blockd/control/protocols.h"
#include "blockd/control/rpc/identity_backup.h"
#include "blockd/control/rpc/routes.h"
#include "blockd/control/state/change.h"
#include "blockd/control/state/metering.h"
#include "blockd/control/state/qos_settings.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/workers.h"
#include "blockd/control/volumes/attachments.h"
#include "blockd/control/volumes/failures.h"
#include "blockd/control/volumes/open.h"
#include "blockd/control/volumes/pool_watch.h"
#include "blockd/frontend/rnbd.h"
#include "common/file.h"
#include "common/index.h"
#include "model/rnbd_session_name.h"

static const struct rtrs_server_ops transport_ops = {
    .connecting = node_recognise,
    .admit = node_admit,
    .paths_changed = node_paths_changed,
    .request = rnbd_handle_request,
    .abandoned = rnbd_abandon_request,
    .session_ended = node_session_ended,
    .takes_fused_reads = session_name_is_fused,
};

static int lock_state(struct node *node, struct error *error)
{
    const char *directory = node->options->state_directory;
    char path[PATH_MAX];
    int r = make_directories(directory, 0700);

    if (r == 0)
        r = path_join(path, directory, "lock");
    if (r == 0)
        r = node->lock_fd = lock_file(path);
    if (r == -EWOULDBLOCK)
        return error_set(error, r, "another berth-blockd is using %s; stop it first", directory);
    return r < 0 ? error_set(error, r, "cannot use %s: %s", directory, strerror(-r)) : 0;
}

static int open_transport(struct node *node, struct error *error)
{
    const struct rtrs_server_config config = {
        .ops = &transport_ops,
        .context = node,
        .geometry = node->options->geometry,
        .request_state_bytes = sizeof(struct rnbd_request_state),
        .sets_traffic_class = node->options->sets_traffic_class,
        .traffic_class = node->options->traffic_class,
        .ack_timeout = node->options->ack_timeout,
    };
    int r = rtrs_server_new(&config, &node->transport);

    return r < 0 ? error_set(error, r, "cannot set up the transport: %s", strerror(-r)) : 0;
}

static int open_listeners(struct node *node, struct error *error)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < LISTENER_PROTOCOL_COUNT; i++)
        r = listener_protocols[i]->listen(node, error);
    return r;
}

/* A new database beside a pool that holds volumes means that the node's state is lost or elsewhere.
 * The node would run under a new identity, and nobody could reach those volumes. */
static int refuse_unknown_volumes(struct node *node, struct error *error)
{
    struct node_history history;
    int r = change_read_history(node, &history);

    if (r < 0)
        return error_set(error, r, "cannot read the node's state: %s", strerror(-r));
    if (*history.epoch || history.restored)
        return 0;
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool *pool = node->pools[i].pool;
        struct pool_entry first;

        if (!pool->type->is_shared && pool->ops->list(pool, "", &first, 1) > 0)
            return error_set(error, -EEXIST,
                             "pool %s holds volumes, but %s/node.db is new; check --state-dir, or "
                             "bring back a lost one with --restore",
                             pool->name, node->options->state_directory);
    }
    return 0;
}

static int load_state(struct node *node, struct error *error)
{
    int r = qos_settings_load(node);

    holdings_init(node);
    grants_init(node);
    r = r ?: sessions_load(node) ?: attachments_load(node) ?: failure_recorder_start(node);
    return r < 0 ? error_set(error, r, "cannot resume the sessions: %s", strerror(-r)) : 0;
}

/* This step comes last, because an RNBD client whose OPEN fails after a reconnect never retries
 * it. */
static int let_clients_in(struct node *node, struct error *error)
{
    int r = workers_start_transport(node);

    for (size_t i = 0; r == 0 && i < LISTENER_PROTOCOL_COUNT; i++) {
        struct socket_server *sockets = sockets_of_protocol(node, i);
        r = sockets ? socket_server_start(sockets) : 0;
    }
    return r < 0 ? error_set(error, r, "cannot start to serve: %s", strerror(-r)) : 0;
}

typedef int start_step(struct node *node, struct error *error);

static int take_steps(struct node *node, const struct options *options, start_step *const *steps,
                      struct error *error)
{
    int r = 0;

    *node = (struct node){
        .options = options,
        .lock_fd = -1,
        .handle_rpc = rpc_handle,
        .membership_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .object_unlocked = PTHREAD_COND_INITIALIZER,
    };
    list_init(&node->object_locks);
    latch_init(&node->stopping);
    throttle_init(&node->throttle);
    for (; r == 0 && *steps; steps++)
        r = (*steps)(node, error);
    return r;
}

int node_start(struct node *node, const struct options *options, struct error *error)
{
    start_step *const steps[] = {
        lock_state,
        open_transport,
        open_listeners,
        node_open_database,
        node_take_identity,
        cluster_make_key,
        pools_init,
        workers_start,
        load_state,
        pool_watch_start,
        refuse_unknown_volumes,
        let_clients_in,
        NULL,
    };

    return take_steps(node, options, steps, error);
}

int node_restore(struct node *node, const struct options *options, struct error *error)
{
    start_step *const steps[] = {lock_state, node_open_database, node_read_backup, NULL};

    return take_steps(node, options, steps, error);
}

static void free_state(struct node *node)
{
    free(node->workers);
    tdestroy(node->attachments, free);
    tdestroy(node->sessions, session_free);
    volumes_free_all(node);
    holdings_free(node);
    tdestroy(node->tenants, free);
    pools_close(node);
}

void node_stop(struct node *node)
{
    throttle_lift(&node->throttle);
    for (size_t i = 0; i < LISTENER_PROTOCOL_COUNT; i++) {
        if (listener_protocols[i]->stop)
            listener_protocols[i]->stop(node);
    }
    rtrs_server_free(node->transport);
    for (size_t i = 0; i < node->worker_count; i++)
        worker_stop(&node->workers[i]);
    bool is_alone = pool_watch_stop(node);
    failure_recorder_stop(node);
    pthread_mutex_lock(&node->lock);
    if (node->workers)
        metering_store_locked(node, NULL);
    /* If a thread is stuck in a pool, the lock stays held, so that the thread cannot reach the
     * closed database should it come back. */
    if (is_alone) {
        pthread_mutex_unlock(&node->lock);
        free_state(node);
    }
    sql_close(&node->db);
    close_fd(&node->lock_fd);
    explicit_bzero(&node->key, sizeof(node->key));
}
