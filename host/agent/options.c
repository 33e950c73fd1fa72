#include "host/agent/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "common/daemon.h"
#include "common/units.h"

enum {
    DEFAULT_QUEUE_LIMIT_MS = 10 * 60 * 1000,
    DEFAULT_POLL_MS = 2000,
};

static const char usage[] =
    "Usage: berth-agent --api URL --token-file FILE [OPTION]...\n"
    "Keeps this compute host's volumes mapped, and hides outages from their users.\n"
    "\n"
    "  --api URL           https://HOST:PORT, http://HOST:PORT on loopback, or unix:PATH\n"
    "  --token-file FILE   the host's token; it is read anew for each request\n"
    "  --ca-file FILE      the authorities to trust, in place of the system's\n"
    "  --host HOST         this host's name in Berth (default: the machine's)\n"
    "  --queue-limit TIME  how long IO waits in an outage before it fails (default 10m)\n"
    "  --poll TIME         how often to ask for the host's attachments (default 2s)\n"
    "  --log-level LEVEL   error, warning, info (the default) or debug\n"
    "  --help              show this text\n"
    "  --version           show the version\n";

static const struct option known_options[] = {
    {"api", required_argument, NULL, 'a'},         {"token-file", required_argument, NULL, 't'},
    {"ca-file", required_argument, NULL, 'c'},     {"host", required_argument, NULL, 'H'},
    {"queue-limit", required_argument, NULL, 'q'}, {"poll", required_argument, NULL, 'p'},
    {"log-level", required_argument, NULL, 'g'},   {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},           {0},
};

static int take_duration(const char *name, uint64_t least_seconds, uint64_t *ms,
                         struct error *error)
{
    uint64_t seconds = 0;
    int r = read_duration_option(name, optarg, least_seconds, &seconds, error);

    *ms = seconds * 1000;
    return r;
}

static int apply(int option, const char *spelling, struct options *options, struct error *error)
{
    switch (option) {
    case 'a':
        options->api = optarg;
        return 0;
    case 't':
        options->token_file = optarg;
        return 0;
    case 'c':
        options->ca_file = optarg;
        return 0;
    case 'H':
        options->host = optarg;
        return 0;
    case 'q':
        return take_duration("--queue-limit", 0, &options->queue_limit_ms, error);
    case 'p':
        return take_duration("--poll", 1, &options->poll_ms, error);
    default:
        return daemon_take_option(option, spelling, "berth-agent", usage, error);
    }
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    *options = (struct options){.host = options->machine_name,
                                .queue_limit_ms = DEFAULT_QUEUE_LIMIT_MS,
                                .poll_ms = DEFAULT_POLL_MS};
    gethostname(options->machine_name, sizeof(options->machine_name));
    while (optind < argc) {
        const char *spelling = argv[optind];
        int r = apply(getopt_long(argc, argv, "+:", known_options, NULL), spelling, options, error);
        if (r != 0)
            return r;
    }
    if (!options->api || !options->token_file)
        return error_set(error, -EINVAL, "%s is required", options->api ? "--token-file" : "--api");
    return 0;
}
