#include "blockd/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "common/log.h"
#include "common/units.h"

enum {
    DEFAULT_MAX_WORKERS = 8,
    POOL_NAME_MAX_BYTES = 63,
    MAX_CREDENTIAL_SECONDS = 24 * 60 * 60,
};

static const char usage[] =
    "Usage: berth-blockd --state-dir DIR --control SOCKET --pool NAME=DIR [OPTION]...\n"
    "Serves Berth volumes to RNBD clients over RDMA.\n"
    "\n"
    "  --state-dir DIR       where this node keeps its key and its copy of the catalog\n"
    "  --control SOCKET      the Unix socket on which berth-api steers it\n"
    "  --pool NAME=DIR[,cache=writethrough|writeback]\n"
    "                        a directory for volumes; up to 16\n"
    "  --rdma ADDRESS[:PORT][,keys=plain|per-io]\n"
    "                        listen on an IPv4 or IPv6 address or a gid:GID; up to 16 (port 1234)\n"
    "  --workers N           threads that serve IO (one per CPU, up to 8)\n"
    "  --queue-depth N       requests that a session can have under way, up to 512 (128)\n"
    "  --max-io-size SIZE    the largest request, a multiple of 4KiB up to 508KiB (128KiB)\n"
    "  --credential-ttl N    seconds until an unused credential expires (600)\n"
    "  --log-level LEVEL     error, warning, info or debug (info)\n"
    "  --help, --version\n";

static const struct option known_options[] = {
    {"state-dir", required_argument, NULL, 's'},   {"control", required_argument, NULL, 'c'},
    {"pool", required_argument, NULL, 'p'},        {"rdma", required_argument, NULL, 'r'},
    {"workers", required_argument, NULL, 'w'},     {"queue-depth", required_argument, NULL, 'q'},
    {"max-io-size", required_argument, NULL, 'm'}, {"credential-ttl", required_argument, NULL, 't'},
    {"log-level", required_argument, NULL, 'l'},   {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},           {0},
};

const char *keys_name(enum rtrs_keys keys)
{
    return keys == RTRS_KEYS_PER_IO ? "per-io" : "plain";
}

const char *cache_name(bool write_back)
{
    return write_back ? "writeback" : "writethrough";
}

/* Cuts ",NAME=VALUE" off the text. Returns whether the value is `other`, or -EINVAL if it is
 * neither that nor `usual`. */
static int take_setting(char *text, const char *name, const char *usual, const char *other,
                        struct error *error)
{
    char *setting = strchr(text, ',');
    size_t length = strlen(name);

    if (!setting)
        return false;
    *setting++ = '\0';
    if (strncmp(setting, name, length) == 0 && setting[length] == '=') {
        if (strcmp(setting + length + 1, usual) == 0)
            return false;
        if (strcmp(setting + length + 1, other) == 0)
            return true;
    }
    return error_set(error, -EINVAL, "after the comma comes %s=%s or %s=%s, not '%s'", name, usual,
                     name, other, setting);
}

static int add_pool(struct options *options, char *text, struct error *error)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    int write_back = take_setting(text, "cache", cache_name(false), cache_name(true), error);

    if (write_back < 0)
        return write_back;
    if (!length || length > POOL_NAME_MAX_BYTES || text[length] != '=' || !text[length + 1])
        return error_set(error, -EINVAL,
                         "write NAME=DIR, with a name of up to %d small letters, digits and dashes",
                         POOL_NAME_MAX_BYTES);
    text[length] = '\0';
    for (size_t i = 0; i < options->pool_count; i++) {
        if (strcmp(options->pools[i].name, text) == 0)
            return error_set(error, -EINVAL, "there are two pools named %s", text);
    }
    if (options->pool_count == MAX_POOLS)
        return error_set(error, -EINVAL, "there can be at most %d pools", MAX_POOLS);
    options->pools[options->pool_count++] =
        (struct pool_config){text, text + length + 1, write_back};
    return 0;
}

static int add_listener(struct options *options, char *text, struct error *error)
{
    int per_io =
        take_setting(text, "keys", keys_name(RTRS_KEYS_PLAIN), keys_name(RTRS_KEYS_PER_IO), error);
    struct listener_config listener = {.keys = per_io > 0 ? RTRS_KEYS_PER_IO : RTRS_KEYS_PLAIN};

    if (per_io < 0)
        return per_io;
    if (rtrs_address_parse(text, &listener.address) < 0)
        return error_set(error, -EINVAL,
                         "'%s' is not like 192.0.2.1:1234, [2001:db8::1]:1234 or "
                         "gid:[fe80::2]:1234 (where the port is below 32768)",
                         text);
    if (options->listener_count == MAX_LISTENERS)
        return error_set(error, -EINVAL, "there can be at most %d listeners", MAX_LISTENERS);
    options->listeners[options->listener_count++] = listener;
    return 0;
}

static int take_count(const char *text, uint32_t most, uint32_t *value, struct error *error)
{
    uint64_t count;

    if (parse_count(text, 1, most, &count) < 0)
        return error_set(error, -EINVAL, "'%s' is not a number from 1 to %" PRIu32, text, most);
    *value = count;
    return 0;
}

static int take_io_size(const char *text, uint32_t *value, struct error *error)
{
    uint64_t bytes;

    if (parse_size(text, &bytes) < 0 || !bytes || bytes % (4 * KIB) || bytes > RTRS_MAX_IO_BYTES)
        return error_set(error, -EINVAL, "'%s' is not a multiple of 4KiB up to 508KiB", text);
    *value = bytes;
    return 0;
}

static int take_option(struct options *options, int letter, char *text, struct error *error)
{
    switch (letter) {
    case 's':
        options->state_directory = text;
        return 0;
    case 'c':
        options->control_socket = text;
        return 0;
    case 'p':
        return add_pool(options, text, error);
    case 'r':
        return add_listener(options, text, error);
    case 'w':
        return take_count(text, MAX_WORKERS, &options->worker_count, error);
    case 'q':
        return take_count(text, RTRS_MAX_QUEUE_DEPTH, &options->geometry.queue_depth, error);
    case 'm':
        return take_io_size(text, &options->geometry.max_io_bytes, error);
    case 't':
        return take_count(text, MAX_CREDENTIAL_SECONDS, &options->credential_seconds, error);
    case 'l':
        if (log_set_level(text) < 0)
            return error_set(error, -EINVAL, "'%s' is not error, warning, info or debug", text);
        return 0;
    default:
        fputs(letter == 'h' ? usage : "berth-blockd " BERTH_VERSION "\n", stdout);
        return 1;
    }
}

static uint32_t default_worker_count(void)
{
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return DEFAULT_MAX_WORKERS;
    return MIN(CPU_COUNT(&cpus), DEFAULT_MAX_WORKERS);
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    int letter, index;

    *options = (struct options){
        .geometry = {.queue_depth = 128, .max_io_bytes = 128 * KIB},
        .worker_count = default_worker_count(),
        .credential_seconds = 600,
    };
    opterr = 0;
    for (int at = 1; (letter = getopt_long(argc, argv, "+:", known_options, &index)) >= 0;
         at = optind) {
        if (letter == '?' || letter == ':')
            return error_set(error, -EINVAL, "%s %s; see --help", argv[at],
                             letter == ':' ? "needs a value" : "is not an option");
        int r = take_option(options, letter, optarg, error);
        if (r < 0)
            return error_set(error, r, "--%s: %s", known_options[index].name, error->text);
        if (r > 0)
            return r;
    }
    if (optind < argc)
        return error_set(error, -EINVAL, "%s is not an option; see --help", argv[optind]);
    if (!options->state_directory || !options->control_socket || !options->pool_count)
        return error_set(error, -EINVAL,
                         "--state-dir, --control and --pool are needed; see --help");
    return 0;
}
