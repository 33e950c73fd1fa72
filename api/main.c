#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/export_import.h"
#include "api/catalog/run_time.h"
#include "api/jobs/scheduler.h"
#include "api/listeners.h"
#include "api/nodes/cluster_key.h"
#include "api/recovery/catalog_backup.h"
#include "api/rest/tokens.h"
#include "common/daemon/daemon.h"
#include "common/file.h"

enum {
    TURN_MS = 2000
};

/* Returns the descriptor that holds the folder. */
static int lock_state_dir(const char *directory, struct error *error)
{
    char path[PATH_MAX];
    int r = make_directories(directory, 0700);

    if (r == 0)
        r = path_join(path, directory, "api.lock");
    if (r == 0)
        r = lock_file(path);
    if (r == -EWOULDBLOCK)
        return error_set(error, r,
                         "another berth-api is using %s; stop it, or choose another --state-dir",
                         directory);
    return r < 0 ? error_set(error, r, "cannot use --state-dir %s: %s", directory, strerror(-r))
                 : r;
}

static int require_cluster_key(struct api *api, struct error *error)
{
    error_format(error, "cannot read the catalog");
    return catalog_transact(&api->catalog,
                            cluster_key_check(api->catalog.db, api->node.key_file, error));
}

static int open_state(struct api *api, const char *catalog_path, struct error *error)
{
    const struct options *options = api->options;
    char token_file[PATH_MAX + 32];

    api->node.catalog = &api->catalog;
    api->node.silence_max_ms =
        MIN(options->node_timeout_seconds, NODE_STATUS_TIMEOUT_MS / 1000) * 1000;
    if (options->node_socket)
        snprintf(api->node.server, sizeof(api->node.server), "unix:%s", options->node_socket);
    snprintf(token_file, sizeof(token_file), "%s/admin.token", options->state_dir);
    int r = catalog_open(&api->catalog, catalog_path, error);
    if (r < 0)
        return r;
    return tokens_set_up_operator(&api->catalog, options->admin_token_file ?: token_file, error)
               ?: require_cluster_key(api, error);
}

/* Every request needs the catalog, so the watchdog is to notice if it is never let go. Only
 * maintenance has a reason to hold it for long. */
static void await_catalog(struct api *api)
{
    while (!api->is_in_maintenance) {
        /* Not the monotonic clock, whose timed lock ThreadSanitizer does not see. */
        const struct timespec deadline = {.tv_sec = time(NULL) + 1};
        if (pthread_mutex_timedlock(&api->catalog.lock, &deadline) == 0) {
            pthread_mutex_unlock(&api->catalog.lock);
            return;
        }
    }
}

static void take_turn(void *context, char status[DAEMON_STATUS_SIZE])
{
    struct api *api = context;
    int lineage = api->node.lineage;
    bool is_mismatched = lineage == LINEAGE_FOREIGN || lineage == LINEAGE_OUTDATED;

    await_catalog(api);
    snprintf(status, DAEMON_STATUS_SIZE, "%s",
             api->node.is_down       ? "Serving, but berth-blockd does not answer"
             : api->catalog.is_short ? "Refusing most changes: the catalog's disk is full"
             : is_mismatched ? "Refusing changes: the catalog does not match the storage node"
                             : "Serving");
}

static int serve(struct api *api, struct configuration *config, struct error *error)
{
    struct listeners listeners = {0};
    struct duties duties;
    int r = listeners_start(&listeners, api, error);

    if (r == 0 && (r = duties_start(&duties, api)) < 0)
        error_format(error, "cannot start a thread: %s", strerror(-r));
    bool has_duties = r == 0;
    if (r == 0)
        r = daemon_loop(&(struct daemon_loop){config, TURN_MS, take_turn, .context = api}, error);
    api->node.is_closing = true;
    latch_open(&api->closing);
    listeners_stop(&listeners);
    if (has_duties)
        duties_stop(&duties);
    /* A shared catalog may be out of reach, and is waited for only when much is at stake: what is
     * not stored counts as downtime. */
    if (!api->catalog.is_shared || run_time_clock_has_jumped())
        catalog_transact(&api->catalog, run_time_stop(api->catalog.db));
    return r;
}

static int run(void *context, struct error *error)
{
    struct options *options = context;
    AUTO(close_fd) int lock = lock_state_dir(options->state_dir, error);
    struct api api = {.options = options};
    char usual_path[PATH_MAX + 32];
    const char *path = options->catalog_place ?: usual_path;

    if (lock < 0)
        return lock;
    snprintf(usual_path, sizeof(usual_path), "%s/catalog.db", options->state_dir);
    if (options->cluster_key_file)
        snprintf(api.node.key_file, PATH_MAX, "%s", options->cluster_key_file);
    else
        snprintf(api.node.key_file, PATH_MAX, "%s/cluster.pem", options->state_dir);
    if (options->restore_file)
        return backup_restore(options, path, api.node.key_file, error);
    if (options->moved_file)
        return catalog_move(options->moved_file, path, error);
    latch_init(&api.closing);
    owners_init(&api.owners);
    rate_limits_init(&api.rate_limits);
    int r = open_state(&api, path, error) ?: serve(&api, &options->config, error);
    catalog_close(&api.catalog);
    rate_limits_free(&api.rate_limits);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;

    return daemon_main(&api_program, &options.config, argc, argv, run);
}
