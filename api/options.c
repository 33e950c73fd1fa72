#include "api/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "common/log.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"

enum {
    DEFAULT_PORT = 7420,
};

static const char usage[] =
    "Usage: berth-api --state-dir DIR --node SOCKET [OPTION]...\n"
    "Serves Berth's REST API.\n"
    "\n"
    "  --state-dir DIR          where to keep the state; made if it is missing\n"
    "  --node SOCKET            the control socket of berth-blockd\n"
    "  --listen ADDRESS         a loopback IP:PORT, or unix:PATH (default " DEFAULT_LISTEN ")\n"
    "  --catalog URI            a path or sqlite:PATH (default DIR/catalog.db)\n"
    "  --admin-token-file FILE  the operator's token (default DIR/admin.token); remove the\n"
    "                           file and restart to replace the token\n"
    "  --log-level LEVEL        error, warning, info (the default) or debug\n"
    "  --help                   show this text\n"
    "  --version                show the version\n";

static const struct option known_options[] = {
    {"state-dir", required_argument, NULL, 's'},
    {"node", required_argument, NULL, 'n'},
    {"listen", required_argument, NULL, 'l'},
    {"catalog", required_argument, NULL, 'c'},
    {"admin-token-file", required_argument, NULL, 't'},
    {"log-level", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

static int parse_listen(const char *text, struct listen_address *address, struct error *error)
{
    if (listen_address_parse(text, DEFAULT_PORT, address) < 0)
        return error_set(error, -EINVAL, "--listen takes a numeric IP:PORT or unix:PATH, not '%s'",
                         text);
    if (!listen_address_is_local(address))
        return error_set(error, -EINVAL,
                         "--listen %s would send tokens over the network in plain HTTP; listen on "
                         "a loopback address or unix:PATH, and put a TLS proxy in front",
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
        options->listen = optarg;
        return 0;
    case 'c':
        options->catalog = optarg;
        return 0;
    case 't':
        options->admin_token_file = optarg;
        return 0;
    case 'g':
        if (log_set_level(optarg) < 0)
            return error_set(error, -EINVAL, "--log-level takes error, warning, info or debug");
        return 0;
    case 'h':
    case 'v':
        fputs(option == 'h' ? usage : "berth-api " BERTH_VERSION "\n", stdout);
        return 1;
    case ':':
        return error_set(error, -EINVAL, "%s needs a value", spelling);
    default:
        return error_set(error, -EINVAL, "unknown argument '%s'", spelling);
    }
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    const size_t socket_path_size = sizeof(((struct sockaddr_un *)NULL)->sun_path);

    *options = (struct options){.state_dir = "", .node_socket = "", .listen = DEFAULT_LISTEN};
    while (optind < argc) {
        const char *spelling = argv[optind];
        int r = apply(getopt_long(argc, argv, "+:", known_options, NULL), spelling, options, error);
        if (r != 0)
            return r;
    }
    if (!*options->state_dir || !*options->node_socket)
        return error_set(error, -EINVAL, "%s is required",
                         *options->state_dir ? "--node" : "--state-dir");
    if (strlen(options->node_socket) >= socket_path_size)
        return error_set(error, -EINVAL, "--node takes a path of at most %zu bytes",
                         socket_path_size - 1);
    return parse_listen(options->listen, &options->address, error);
}
