#include "api/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "common/daemon.h"
#include "common/units.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"

enum {
    DEFAULT_PORT = 7420,
    DEFAULT_REQUESTS_PER_SECOND = 100,
    DEFAULT_AUDIT_SECONDS = 90 * 24 * 60 * 60,
};

static const char usage[] =
    "Usage: berth-api --state-dir DIR --node SOCKET [OPTION]...\n"
    "Serves Berth's REST API.\n"
    "\n"
    "  --state-dir DIR          where to keep the state; made if it is missing\n"
    "  --node SOCKET            the control socket of berth-blockd\n"
    "  --listen ADDRESS         IP:PORT or unix:PATH; up to 4 (default " DEFAULT_LISTEN ")\n"
    "  --tls-cert FILE          a certificate chain, with which every IP:PORT serves HTTPS\n"
    "  --tls-key FILE           its key; SIGHUP reads both again\n"
    "  --catalog URI            a path or sqlite:PATH (default DIR/catalog.db)\n"
    "  --admin-token-file FILE  the operator's token (default DIR/admin.token); remove the\n"
    "                           file and restart to replace the token\n"
    "  --token-lifetime TIME    the longest that an issued token lasts, such as 90d\n"
    "  --request-rate N         requests in a second for each tenant and host (default 100)\n"
    "  --keep-deleted TIME      how long a deleted volume can be restored (default 0)\n"
    "  --keep-audit TIME        how long the audit trail keeps an event (default 90d)\n"
    "  --restore FILE           replace the catalog with a backup, and end; needs no --node\n"
    "  --log-level LEVEL        error, warning, info (the default) or debug\n"
    "  --help                   show this text\n"
    "  --version                show the version\n";

static const struct option known_options[] = {
    {"state-dir", required_argument, NULL, 's'},
    {"node", required_argument, NULL, 'n'},
    {"listen", required_argument, NULL, 'l'},
    {"catalog", required_argument, NULL, 'c'},
    {"admin-token-file", required_argument, NULL, 't'},
    {"tls-cert", required_argument, NULL, 'C'},
    {"tls-key", required_argument, NULL, 'K'},
    {"token-lifetime", required_argument, NULL, 'T'},
    {"request-rate", required_argument, NULL, 'r'},
    {"keep-deleted", required_argument, NULL, 'd'},
    {"keep-audit", required_argument, NULL, 'a'},
    {"restore", required_argument, NULL, 'R'},
    {"log-level", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

static int parse_listen(const char *text, bool has_tls, struct listen_address *address,
                        struct error *error)
{
    if (listen_address_parse(text, DEFAULT_PORT, address) < 0)
        return error_set(error, -EINVAL, "--listen takes a numeric IP:PORT or unix:PATH, not '%s'",
                         text);
    if (!has_tls && !listen_address_is_local(address))
        return error_set(error, -EINVAL,
                         "--listen %s would send tokens over the network in plain HTTP; pass "
                         "--tls-cert and --tls-key, or listen on a loopback address or unix:PATH",
                         text);
    return 0;
}

static int apply(int option, const char *spelling, struct options *options, struct error *error)
{
    switch (option) {
    case 's':
        options->state_dir = optarg;
        return 0;
    case 'n':
        options->node_socket = optarg;
        return 0;
    case 'l':
        if (options->listener_count == LISTENERS_MAX)
            return error_set(error, -EINVAL, "--listen can be given %d times", LISTENERS_MAX);
        options->listen[options->listener_count++] = optarg;
        return 0;
    case 'C':
        options->tls_cert = optarg;
        return 0;
    case 'K':
        options->tls_key = optarg;
        return 0;
    case 'R':
        options->restore_file = optarg;
        return 0;
    case 'T':
        return read_duration_option("--token-lifetime", optarg, 1, &options->token_lifetime_seconds,
                                    error);
    case 'd':
        return read_duration_option("--keep-deleted", optarg, 0, &options->keep_deleted_seconds,
                                    error);
    case 'a':
        return read_duration_option("--keep-audit", optarg, 1, &options->keep_audit_seconds, error);
    case 'r':
        if (parse_count(optarg, 1, REQUESTS_PER_SECOND_MAX, &options->requests_per_second) < 0)
            return error_set(error, -EINVAL, "--request-rate takes a number from 1 to %d",
                             REQUESTS_PER_SECOND_MAX);
        return 0;
    case 'c':
        options->catalog = optarg;
        return 0;
    case 't':
        options->admin_token_file = optarg;
        return 0;
    default:
        return daemon_take_option(option, spelling, "berth-api", usage, error);
    }
}

static int parse_listeners(struct options *options, struct error *error)
{
    int r = 0;

    if (!options->tls_cert != !options->tls_key)
        return error_set(error, -EINVAL, "--tls-cert and --tls-key go together");
    options->listener_count = MAX(options->listener_count, 1);
    for (size_t i = 0; r == 0 && i < options->listener_count; i++)
        r = parse_listen(options->listen[i], options->tls_cert, &options->addresses[i], error);
    return r;
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    const size_t socket_path_size = sizeof(((struct sockaddr_un *)NULL)->sun_path);

    *options = (struct options){.state_dir = "",
                                .node_socket = "",
                                .listen = {DEFAULT_LISTEN},
                                .requests_per_second = DEFAULT_REQUESTS_PER_SECOND,
                                .keep_audit_seconds = DEFAULT_AUDIT_SECONDS};
    while (optind < argc) {
        const char *spelling = argv[optind];
        int r = apply(getopt_long(argc, argv, "+:", known_options, NULL), spelling, options, error);
        if (r != 0)
            return r;
    }
    if (!*options->state_dir || (!*options->node_socket && !options->restore_file))
        return error_set(error, -EINVAL, "%s is required",
                         *options->state_dir ? "--node" : "--state-dir");
    if (strlen(options->node_socket) >= socket_path_size)
        return error_set(error, -EINVAL, "--node takes a path of at most %zu bytes",
                         socket_path_size - 1);
    return parse_listeners(options, error);
}
