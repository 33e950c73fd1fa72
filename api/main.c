#include "api/catalog/copies/backup.h"
#include "api/catalog/copies/export_import.h"
#include "api/catalog/run_time.h"
#include "api/jobs/scheduler.h"
#include "api/listeners.h"
#include "api/nodes/cluster_key.h"
#include "api/ops/tokens.h"
#include "api/rest/routes.h"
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

static int open_service(struct service *service, const struct options *options,
                        const char *catalog_place, struct error *error)
{
    const struct file_path token_file =
        path_with_suffix(options->service.state_dir, "/admin.token");
    struct node_client *nodes = &service->nodes;

    if (options->node_socket)
        snprintf(nodes->server, sizeof(nodes->server), "unix:%s", options->node_socket);
    int r = service_open(service, catalog_place, error);
    r = r
            ?: token_set_up_operator(&service->catalog,
                                     options->admin_token_file ?: token_file.text, error);
    if (r < 0)
        return r;
    error_format(error, "cannot read the catalog");
    return catalog_write(&service->catalog, cluster_key_check(db, nodes->key_file, error));
}

/* Every change needs the catalog's lock, and every request a reader, so the watchdog has to notice
 * if either is never released. Only maintenance has a reason to hold them for long. */
static void await_catalog(struct service *service)
{
    while (!service->is_in_maintenance && !catalog_gives_turns(&service->catalog, TURN_MS))
        continue;
}

static void take_turn(void *context, char status[DAEMON_STATUS_SIZE])
{
    struct service *service = context;
    bool is_mismatched = freshness_is_mismatch(service->nodes.freshness);

    await_catalog(service);
    snprintf(status, DAEMON_STATUS_SIZE, "%s",
             service->nodes.is_down      ? "Serving, but berth-blockd does not answer"
             : service->catalog.is_short ? "Refusing most changes: the catalog's disk is full"
             : is_mismatched ? "Refusing changes: the catalog does not match the storage node"
                             : "Serving");
}

static int serve(struct api *api, struct options *options, struct error *error)
{
    struct service *service = &api->service;
    struct listeners listeners = {0};
    struct job_scheduler scheduler;
    int r = audit_queue_start(&api->anonymous_events, &service->catalog);

    if (r < 0)
        return error_set(error, r, "cannot start a thread: %s", strerror(-r));
    r = listeners_start(&listeners, options, api, error);
    if (r == 0 && (r = job_scheduler_start(&scheduler, service)) < 0)
        error_format(error, "cannot start a thread: %s", strerror(-r));
    bool has_scheduler = r == 0;
    if (r == 0)
        r = daemon_loop(
            &(struct daemon_loop){&options->config, TURN_MS, take_turn, .context = service}, error);
    service->nodes.is_closing = true;
    latch_open(&service->closing);
    listeners_stop(&listeners);
    audit_queue_stop(&api->anonymous_events);
    if (has_scheduler)
        job_scheduler_stop(&scheduler);
    /* Run time that is not stored counts as downtime. A shared catalog may be out of reach, so it
     * is waited for only if the clock has jumped, when much is at stake. */
    if (!service->catalog.is_shared || run_time_clock_has_jumped())
        catalog_write(&service->catalog, run_time_stop(db));
    return r;
}

static int run(void *context, struct error *error)
{
    struct options *options = context;
    const char *state_dir = options->service.state_dir;
    AUTO(close_fd) int lock = lock_state_dir(state_dir, error);
    const struct file_path usual_catalog = path_with_suffix(state_dir, "/catalog.db"),
                           usual_key = path_with_suffix(state_dir, "/cluster.pem");
    const char *place = options->catalog_place ?: usual_catalog.text;
    struct api api = {.service.settings = &options->service, .routes = api_routes};

    if (lock < 0)
        return lock;
    TEXT_SET(api.service.nodes.key_file, options->cluster_key_file ?: usual_key.text);
    if (options->restore_file)
        return backup_restore(options->restore_file, state_dir, place, api.service.nodes.key_file,
                              error);
    if (options->moved_file)
        return catalog_move(options->moved_file, place, error);
    rate_limits_init(&api.rate_limits);
    readiness_init(&api.readiness);
    int r = open_service(&api.service, options, place, error) ?: serve(&api, options, error);
    service_close(&api.service);
    rate_limits_free(&api.rate_limits);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;

    return daemon_main(&api_program, &options.config, argc, argv, run);
}
