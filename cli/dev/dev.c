/* `berthctl dev`: both daemons in the foreground. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/core/command.h"
#include "cli/dev/child_daemon.h"
#include "cli/dev/layout.h"
#include "cli/output/table.h"
#include "cli/output/terminal.h"
#include "common/clock.h"
#include "common/http/client.h"
#include "common/json/fields.h"
#include "common/log.h"
#include "common/net/endpoint.h"

enum {
    START_SECONDS = 120,
    START_POLL_MS = 20,
    PROBE_TIMEOUT_MS = 2000,
    IDLE_PAUSE_MS = 3600 * 1000,
    REST_LIMIT = 64,
    ARGUMENT_LIMIT = 32 + 8 * VALUE_LIMIT + REST_LIMIT,
};

struct dev {
    const struct command_line *line;
    struct dev_layout layout;
    union endpoint api_endpoint;
    char api_address[ENDPOINT_TEXT_SIZE];
    char api_url[ENDPOINT_TEXT_SIZE + 8];
    struct child_daemon blockd, api;
    bool ready;
};

/* Appends to a list that ends with NULL and has room. */
static void append(const char **arguments, const char *const *more)
{
    while (*arguments)
        arguments++;
    while (*more)
        *arguments++ = *more++;
}

static void pass_on(const char **arguments, const char *flag, const char *const *values)
{
    for (; *values; values++)
        append(arguments, (const char *[]){flag, *values, NULL});
}

/* Returns -EINTR on SIGINT or SIGTERM, and -ECHILD if a daemon has ended. */
static int watch(struct dev *dev, unsigned ms, struct error *error)
{
    struct child_daemon *daemons[] = {&dev->blockd, &dev->api};

    if (child_daemon_pause(ms))
        return -EINTR;
    for (size_t i = 0; i < ARRAY_COUNT(daemons); i++) {
        if (!child_daemon_reap(daemons[i]))
            continue;
        /* A daemon that refuses to start has said why, and a second message would bury that. */
        if (!dev->ready && WIFEXITED(daemons[i]->status) && WEXITSTATUS(daemons[i]->status) != 0)
            return -ECHILD;
        return child_daemon_explain_end(daemons[i], error);
    }
    return 0;
}

/* Probes a daemon. Returns 1 if there is no need to wait for it any longer, or 0. */
static int probe_daemon(const char *server, const char *path)
{
    const struct http_call call = {
        .server = server, .method = "GET", .path = path, .timeout_ms = PROBE_TIMEOUT_MS};
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct error ignored;

    if (http_client_call(&call, &answer, &ignored) < 0)
        return 0;
    const char *code = json_optional_text(answer.body, "code");
    /* An adoption needs both daemons, so this is no reason to stop them. */
    if (code && strcmp(code, "catalog_mismatch") == 0) {
        terminal_note("the catalog does not match the node, so nothing can change; if it was "
                      "restored from a backup, run `berthctl backup adopt`");
        return 1;
    }
    if (code && strcmp(code, "catalog_full") == 0) {
        terminal_note("the catalog's disk is full, so nothing can be created until it has room");
        return 1;
    }
    return answer.status == 200;
}

static int await_answer(struct dev *dev, const struct child_daemon *daemon, const char *server,
                        const char *path, struct error *error)
{
    uint64_t deadline_ms = monotonic_ms() + START_SECONDS * UINT64_C(1000);

    while (monotonic_ms() < deadline_ms) {
        int r = watch(dev, START_POLL_MS, error);
        if (r == 0)
            r = probe_daemon(server, path);
        if (r != 0)
            return MIN(r, 0);
    }
    return error_set(error, -ECHILD, "%s was not ready after %d s", daemon->name, START_SECONDS);
}

static int start_blockd(struct dev *dev, struct error *error)
{
    const struct dev_layout *layout = &dev->layout;
    const char *arguments[ARGUMENT_LIMIT] = {
        dev->blockd.name,    "--state-dir", layout->node_state, "--control",
        layout->node_socket, "--pool",      layout->pool};
    char server[DEV_PATH_SIZE + 8];

    pass_on(arguments, "--rdma", dev->line->values[OPTION_RDMA]);
    pass_on(arguments, "--nvme-rdma", dev->line->values[OPTION_NVME_RDMA]);
    pass_on(arguments, "--nvme-tcp", dev->line->values[OPTION_NVME_TCP]);
    pass_on(arguments, "--nbd", dev->line->values[OPTION_NBD]);
    pass_on(arguments, "--log-level", dev->line->values[OPTION_LOG_LEVEL]);
    append(arguments, (const char *const *)dev->line->rest);
    if (!option_value(dev->line, OPTION_NBD) && *layout->nbd_listener)
        append(arguments, (const char *[]){"--nbd", layout->nbd_listener, NULL});
    snprintf(server, sizeof(server), "unix:%s", layout->node_socket);

    int r = child_daemon_start(&dev->blockd, arguments, error);
    return r < 0 ? r : await_answer(dev, &dev->blockd, server, "/v1/node", error);
}

static int check_api_address(const struct dev *dev, struct error *error)
{
    const union endpoint *endpoint = &dev->api_endpoint;
    AUTO(close_fd) int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int on = 1;

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(fd, &endpoint->any, endpoint_length(endpoint)) == 0)
        return 0;
    if (errno == EADDRINUSE)
        return error_set(error, -EIO,
                         "cannot listen on %s: the port is in use; stop the program that holds it "
                         "(ss -ltnp shows which), or choose another with --api IP:PORT",
                         dev->api_address);
    return error_set(error, -EIO, "cannot listen on %s: %m; choose another with --api IP:PORT",
                     dev->api_address);
}

static int start_api(struct dev *dev, struct error *error)
{
    const struct dev_layout *layout = &dev->layout;
    const char *arguments[ARGUMENT_LIMIT] = {
        dev->api.name,       "--state-dir",        layout->api_state,
        "--listen",          dev->api_address,     "--node",
        layout->node_socket, "--admin-token-file", layout->token_file};

    pass_on(arguments, "--catalog", dev->line->values[OPTION_CATALOG]);
    pass_on(arguments, "--log-level", dev->line->values[OPTION_LOG_LEVEL]);

    /* Check again, so that another server which took the address while the node started is not
     * mistaken for ours. */
    int r = check_api_address(dev, error);
    if (r == 0)
        r = child_daemon_start(&dev->api, arguments, error);
    return r < 0 ? r : await_answer(dev, &dev->api, dev->api_url, "/readyz", error);
}

static void print_export(const char *variable, const char *value)
{
    printf("export %s='", variable);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts("'");
}

static void announce(const struct dev *dev, bool json)
{
    if (json) {
        json_auto_t *where = json_pack("{s:s, s:o?}", "api", dev->api_url, "token_file",
                                       json_string(dev->layout.token_file));
        json_print(where);
    } else {
        printf("Berth is ready at %s; Ctrl-C stops it. In another shell:\n", dev->api_url);
        print_export(option_specs[OPTION_API].variable, dev->api_url);
        print_export(option_specs[OPTION_TOKEN_FILE].variable, dev->layout.token_file);
    }
    fflush(stdout);
}

static int serve(struct dev *dev, bool json, struct error *error)
{
    /* Check this first, or the log of the node's start and stop would bury the error. */
    int r = check_api_address(dev, error);

    if (r == 0)
        r = start_blockd(dev, error);
    if (r == 0)
        r = start_api(dev, error);
    dev->ready = r == 0;
    if (dev->ready)
        announce(dev, json);
    while (r == 0)
        r = watch(dev, IDLE_PAUSE_MS, error);
    return r == -EINTR ? 0 : r;
}

/* Returns `result` if that is a failure, and otherwise the result of stopping the daemon. */
static int stop(struct child_daemon *daemon, int result, struct error *error)
{
    struct error later;
    int r = child_daemon_stop(daemon, result < 0 ? &later : error);

    return result < 0 ? result : r;
}

static int read_options(struct dev *dev, struct invocation *call)
{
    /* $BERTH_API is ignored here: it names a server to talk to, which may be a real one. */
    const char *api = option_value(dev->line, OPTION_API);
    int level = log_level_named(option_value(dev->line, OPTION_LOG_LEVEL) ?: "info");

    if (endpoint_parse(api ? api : DEFAULT_API_ADDRESS, 0, &dev->api_endpoint) < 0 ||
        endpoint_port(&dev->api_endpoint) == 0)
        return usage_error(call, "for dev, --api takes IP:PORT, not '%s'", api);
    if (!endpoint_is_loopback(&dev->api_endpoint))
        return usage_error(call, "for dev, --api takes a loopback address, since dev speaks "
                                 "plain HTTP; to serve a network, see `berthctl init`");
    if (level < 0)
        return usage_error(call, "--log-level takes error, warning, info or debug");
    log_set_threshold(level);
    for (size_t i = 0; dev->line->rest[i]; i++) {
        if (i == REST_LIMIT)
            return usage_error(call, "at most %d arguments may follow --", REST_LIMIT);
    }
    endpoint_format(dev->api_address, &dev->api_endpoint);
    snprintf(dev->api_url, sizeof(dev->api_url), "http://%s", dev->api_address);
    return 0;
}

static int run_dev(struct invocation *call)
{
    struct dev dev = {.line = call->line, .blockd.name = "berth-blockd", .api.name = "berth-api"};
    struct error *error = &call->error.message;
    int r = read_options(&dev, call);

    if (r < 0)
        return r;
    child_daemon_hold_signals();
    r = dev_layout_open(&dev.layout, option_value(call->line, OPTION_DIR), error);
    if (r == 0)
        r = serve(&dev, call->json, error);
    /* The API goes first, so that its last requests still find the node. */
    r = stop(&dev.api, r, error);
    r = stop(&dev.blockd, r, error);
    dev_layout_close(&dev.layout);
    return r;
}

static const struct command command = {
    .summary = "Runs berth-blockd and berth-api in the foreground, with all state in DIR.",
    .details = "--api IP:PORT is where the API listens (default " DEFAULT_API_ADDRESS ").\n"
               "The operator's token is in DIR/admin.token. Without --nbd, NBD is served on\n"
               "DIR/nbd.sock. Volumes are in the sparse file DIR/pool.disk, or in the directory\n"
               "DIR/pool if there is only that.",
    .required = WITH(DIR),
    .optional =
        WITH(RDMA) | WITH(NVME_RDMA) | WITH(NVME_TCP) | WITH(NBD) | WITH(CATALOG) | WITH(LOG_LEVEL),
    .offline = true,
    .rest = "BLOCKD-OPTION...",
    .run = run_dev,
};

const struct command_group dev_group = {"dev", "run a whole service in the foreground", &command,
                                        1};
