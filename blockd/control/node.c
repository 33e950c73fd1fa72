/* Starting and stopping the node. */
#include "blockd/control/node.h"

#include "blockd/control/grants.h"
#include "blockd/control/subsystems.h"
#include "blockd/frontend/rnbd.h"
#include "blockd/store/measure.h"
#include "common/cpus.h"
#include "common/file.h"
#include "common/index.h"

enum {
    DEFAULT_MAX_WORKERS = 8
};

static const struct rtrs_server_ops transport_ops = {
    .connecting = node_recognise,
    .admit = node_admit,
    .paths_changed = node_paths_changed,
    .request = rnbd_handle_request,
    .abandoned = rnbd_abandon_request,
    .session_ended = node_session_ended,
};

int node_find_pool_index(const struct node *node, const char *name)
{
    for (size_t i = 0; i < node->pool_count; i++) {
        if (strcmp(node->pools[i]->name, name) == 0)
            return i;
    }
    return -ENOENT;
}

struct pool *node_find_pool(const struct node *node, const char *name)
{
    int index = node_find_pool_index(node, name);

    return index < 0 ? NULL : node->pools[index];
}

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
    };
    int r = rtrs_server_new(&config, &node->transport);

    if (r < 0)
        return error_set(error, r, "cannot set up the transport: %s", strerror(-r));
    node->nvme = (struct nvme_target){&subsystem_ops, .node = node};
    for (size_t i = 0; i < node->options->pool_count; i++)
        node->nvme.has_cache |= node->options->pools[i].write_back;
    const struct nvme_config nvme = nvme_target_config(&node->nvme);
    nvme_configure(node->transport, &nvme);
    return node_listen(node, error);
}

static int open_pools(struct node *node, struct error *error)
{
    for (; node->pool_count < node->options->pool_count; node->pool_count++) {
        const struct pool_config *config = &node->options->pools[node->pool_count];
        uint64_t found;
        /* A restored node does not know which of its pools hold volumes. */
        bool is_unused = sql_get_count(node->db, &found,
                                       "SELECT 1 FROM volumes WHERE pool = $1"
                                       " UNION ALL SELECT 1 FROM node WHERE restored",
                                       SQL_TEXT(config->name)) == -ENOENT;
        struct pool **slot = &node->pools[node->pool_count];
        int r = config->directory ? file_pool_open(config, is_unused, slot, error)
                                  : ceph_pool_open(config, node->id, slot, error);
        if (r < 0)
            return r;
        /* Ceph could keep the node waiting. There the next measurement does it. */
        if (config->directory)
            (*slot)->ops->destroy(*slot, MEASURE_VOLUME_ID);
    }
    return 0;
}

static int require_all_pools(struct node *node, struct error *error)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row, "SELECT DISTINCT pool FROM volumes");

    while (r >= 0 && (r = sql_next(row)) > 0) {
        if (!node_find_pool(node, sql_text(row, 0)))
            return error_set(error, -ENOENT,
                             "pool %s holds volumes; name it with --pool or in the config file",
                             sql_text(row, 0));
    }
    return r < 0 ? error_set(error, r, "cannot read the node's volumes: %s", strerror(-r)) : 0;
}

/* It would serve as another node, beside volumes that nobody could reach. */
static int refuse_strange_volumes(struct node *node, struct error *error)
{
    struct node_history history;
    int r = change_read_history(node, &history);

    if (r < 0)
        return error_set(error, r, "cannot read the node's state: %s", strerror(-r));
    if (*history.epoch || history.restored)
        return 0;
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool_entry first;
        if (!node->pools[i]->ops->take_over &&
            node->pools[i]->ops->list(node->pools[i], "", &first, 1) > 0)
            return error_set(error, -EEXIST,
                             "pool %s holds volumes, but %s/node.db is new; check --state-dir, or "
                             "bring back a lost one with --restore",
                             node->pools[i]->name, node->options->state_directory);
    }
    return 0;
}

static int start_workers(struct node *node, struct error *error)
{
    size_t count = node->options->worker_count;

    count = count ?: MIN(usable_cpus(), DEFAULT_MAX_WORKERS);
    node->workers = calloc(count, sizeof(*node->workers));
    if (!node->workers)
        return error_set(error, -ENOMEM, "out of memory");
    for (; node->worker_count < count; node->worker_count++) {
        int r = worker_start(&node->workers[node->worker_count], &node->throttle, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Clients are let in last, since one whose OPEN fails after a reconnect never tries it again. */
static int resume_serving(struct node *node, struct error *error)
{
    int r = settings_load(node);

    grants_init(node);
    if (r == 0)
        r = sessions_load(node);
    if (r == 0)
        r = attachments_load(node);
    if (r == 0)
        r = health_start(node);
    if (r == 0)
        r = rtrs_server_start(node->transport);
    if (r == 0 && node->nbd)
        r = nbd_server_start(node->nbd);
    return r < 0 ? error_set(error, r, "cannot resume the sessions: %s", strerror(-r)) : 0;
}

typedef int start_step(struct node *node, struct error *error);

static int take_steps(struct node *node, const struct options *options, start_step *const *steps,
                      struct error *error)
{
    int r = 0;

    *node = (struct node){
        .options = options,
        .lock_fd = -1,
        .membership_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .claim_released = PTHREAD_COND_INITIALIZER,
    };
    list_init(&node->claims);
    throttle_init(&node->throttle);
    for (; r == 0 && *steps; steps++)
        r = (*steps)(node, error);
    return r;
}

int node_start(struct node *node, const struct options *options, struct error *error)
{
    start_step *const steps[] = {
        lock_state,         open_transport,     node_listen_for_nbd,
        node_open_database, node_take_identity, membership_make_key,
        open_pools,         require_all_pools,  refuse_strange_volumes,
        start_workers,      resume_serving,     NULL,
    };

    return take_steps(node, options, steps, error);
}

int node_restore(struct node *node, const struct options *options, struct error *error)
{
    start_step *const steps[] = {lock_state, node_open_database, node_read_backup, NULL};

    return take_steps(node, options, steps, error);
}

void node_stop(struct node *node)
{
    throttle_lift(&node->throttle);
    nbd_server_free(node->nbd);
    rtrs_server_free(node->transport);
    for (size_t i = 0; i < node->worker_count; i++)
        worker_stop(&node->workers[i]);
    health_stop(node);
    if (node->workers)
        metering_store(node, NULL);
    free(node->workers);
    tdestroy(node->attachments, free);
    tdestroy(node->sessions, free);
    volumes_free_all(node);
    tdestroy(node->tenants, free);
    for (size_t i = 0; i < node->pool_count; i++)
        node->pools[i]->ops->close(node->pools[i]);
    sql_close(&node->db);
    close_fd(&node->lock_fd);
    explicit_bzero(&node->key, sizeof(node->key));
}
