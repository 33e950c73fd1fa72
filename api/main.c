#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "api/options.h"
#include "api/reconciler.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "common/file.h"
#include "common/http_server.h"
#include "common/log.h"

enum {
    EXIT_USAGE = 2,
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

static int open_state(struct api *api, const struct options *options, struct error *error)
{
    char catalog[PATH_MAX + 32], token_file[PATH_MAX + 32];

    owners_init(&api->owners);
    api->node.catalog = &api->catalog;
    snprintf(api->node.server, sizeof(api->node.server), "unix:%s", options->node_socket);
    snprintf(catalog, sizeof(catalog), "sqlite:%s/catalog.db", options->state_dir);
    snprintf(token_file, sizeof(token_file), "%s/admin.token", options->state_dir);
    int r = catalog_open(&api->catalog, options->catalog ?: catalog, error);
    if (r < 0)
        return r;
    return tokens_set_up_operator(&api->catalog, options->admin_token_file ?: token_file, error);
}

/* Before any thread starts, so that all of them inherit the mask. */
static sigset_t block_stop_signals(void)
{
    sigset_t signals;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static int serve(struct api *api, const struct options *options, struct error *error)
{
    const struct http_server_config config = {options->address, routes_handle, api};
    sigset_t stop_signals = block_stop_signals();
    struct http_server *server;
    struct reconciler reconciler;
    int signal_number;
    int r = http_server_start(&config, &server, error);

    if (r < 0)
        return r;
    log_info("listening on %s", options->listen);
    r = reconciler_start(&reconciler, &api->catalog, &api->node, &api->owners);
    if (r == 0) {
        sigwait(&stop_signals, &signal_number);
        log_info("stopping");
        api->node.is_closing = true;
    }
    http_server_stop(server);
    if (r < 0)
        return error_set(error, r, "cannot start the reconciler: %s", strerror(-r));
    reconciler_stop(&reconciler);
    return 0;
}

static int run(const struct options *options, struct error *error)
{
    AUTO(close_fd) int lock = lock_state_dir(options->state_dir, error);
    struct api api = {0};

    if (lock < 0)
        return lock;
    int r = open_state(&api, options, error);
    if (r == 0)
        r = serve(&api, options, error);
    catalog_close(&api.catalog);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;
    int r = options_parse(argc, argv, &options, &error);

    if (r < 0) {
        log_error("%s; see berth-api --help", error.text);
        return EXIT_USAGE;
    }
    if (r == 0 && run(&options, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
