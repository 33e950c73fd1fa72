#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "api/backup.h"
#include "api/reconciler.h"
#include "api/serve.h"
#include "api/tokens.h"
#include "common/certificate.h"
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

static int open_state(struct api *api, const char *catalog_path, struct error *error)
{
    const struct options *options = api->options;
    char token_file[PATH_MAX + 32];

    api->node.catalog = &api->catalog;
    snprintf(api->node.server, sizeof(api->node.server), "unix:%s", options->node_socket);
    snprintf(token_file, sizeof(token_file), "%s/admin.token", options->state_dir);
    int r = options->tls_cert ? certificate_load(options->tls_cert, options->tls_key, error) : 0;
    if (r == 0)
        r = catalog_open(&api->catalog, catalog_path, error);
    if (r < 0)
        return r;
    return tokens_set_up_operator(&api->catalog, options->admin_token_file ?: token_file, error);
}

/* Before any thread starts, so that all of them inherit the mask. */
static sigset_t block_signals(void)
{
    sigset_t signals;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static void reload(const struct options *options)
{
    struct error error;

    if (!options->tls_cert)
        log_info("there is no certificate to read again");
    else if (certificate_load(options->tls_cert, options->tls_key, &error) < 0)
        log_error("keeping the old certificate: %s", error.text);
    else
        log_info("read the certificate again");
}

static int start_servers(struct api *api, struct http_server **servers, struct error *error)
{
    const struct options *options = api->options;

    for (size_t i = 0; i < options->listener_count; i++) {
        const struct listen_address *address = &options->addresses[i];
        const struct http_server_config config = {
            *address, serve_request, api, .has_tls = options->tls_cert && !address->socket_path};
        int r = http_server_start(&config, &servers[i], error);
        if (r < 0)
            return r;
        log_info("listening on %s%s", options->listen[i], config.has_tls ? " with HTTPS" : "");
    }
    return 0;
}

static int serve(struct api *api, struct error *error)
{
    struct http_server *servers[LISTENERS_MAX] = {0};
    sigset_t signals = block_signals();
    struct reconciler reconciler;
    int signal_number, r = start_servers(api, servers, error);

    if (r == 0 && (r = reconciler_start(&reconciler, api)) < 0)
        error_format(error, "cannot start the reconciler: %s", strerror(-r));
    while (r == 0 && sigwait(&signals, &signal_number) == 0 && signal_number == SIGHUP)
        reload(api->options);
    if (r == 0)
        log_info("stopping");
    api->node.is_closing = true;
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        http_server_stop(servers[i]);
    if (r == 0)
        reconciler_stop(&reconciler);
    return r;
}

static int run(const struct options *options, struct error *error)
{
    AUTO(close_fd) int lock = lock_state_dir(options->state_dir, error);
    struct api api = {options, .maintenance = PTHREAD_MUTEX_INITIALIZER};
    char default_uri[PATH_MAX + 32];
    const char *path;

    snprintf(default_uri, sizeof(default_uri), "sqlite:%s/catalog.db", options->state_dir);
    int r = lock < 0 ? lock : catalog_find_path(options->catalog ?: default_uri, &path, error);
    if (r < 0)
        return r;
    if (options->restore_file)
        return backup_restore(options->restore_file, path, error);
    owners_init(&api.owners);
    rate_limits_init(&api.rate_limits);
    r = open_state(&api, path, error);
    if (r == 0)
        r = serve(&api, error);
    catalog_close(&api.catalog);
    rate_limits_free(&api.rate_limits);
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
