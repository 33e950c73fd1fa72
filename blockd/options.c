#include "blockd/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "blockd/frontend/nbd/wire.h"
#include "common/cpus.h"
#include "common/json_fields.h"
#include "common/log.h"
#include "common/units.h"

enum {
    DEFAULT_MAX_WORKERS = 8,
    POOL_NAME_MAX_BYTES = 63,
    MAX_NBD_CONNECTIONS = 16384,
    MAX_CONNECTS_PER_SECOND = 100000,
    MAX_CREDENTIAL_SECONDS = 24 * 60 * 60,
};

static const char usage[] =
    "Usage: berth-blockd --state-dir DIR --control SOCKET --pool NAME=DIR [OPTION]...\n"
    "Serves Berth volumes to RNBD clients over RDMA, and to NBD clients.\n"
    "\n"
    "  --state-dir DIR       where this node keeps its key and its copy of the catalog\n"
    "  --control SOCKET      the Unix socket on which berth-api steers it\n"
    "  --pool NAME=DIR[,cache=writethrough|writeback][,io=direct|buffered]\n"
    "                        a directory for volumes; up to 16\n"
    "  --rdma ADDRESS[:PORT][,keys=plain|per-io]\n"
    "                        listen on an IPv4 or IPv6 address or a gid:GID; up to 16 (port 1234)\n"
    "  --nbd ADDRESS[:PORT]|unix:PATH[,tls=optional|required]\n"
    "                        listen for NBD, with TLS off this machine; up to 16 (port 10809)\n"
    "  --nbd-connections N   NBD connections in all, of which a tenant gets a quarter (256)\n"
    "  --workers N           threads that serve IO (one per CPU, up to 8)\n"
    "  --queue-depth N       requests that a session can have under way, up to 512 (128)\n"
    "  --max-io-size SIZE    the largest request, a multiple of 4KiB up to 508KiB (128KiB)\n"
    "  --connect-rate N      RDMA paths that a tenant may connect in a second (20)\n"
    "  --credential-ttl N    seconds until an unused credential expires (600)\n"
    "  --restore FILE        take the keys from a backup, and end; needs only --state-dir\n"
    "  --log-level LEVEL     error, warning, info or debug (info)\n"
    "  --help, --version\n";

static const struct option known_options[] = {
    {"state-dir", required_argument, NULL, 's'},
    {"control", required_argument, NULL, 'c'},
    {"pool", required_argument, NULL, 'p'},
    {"rdma", required_argument, NULL, 'r'},
    {"workers", required_argument, NULL, 'w'},
    {"queue-depth", required_argument, NULL, 'q'},
    {"max-io-size", required_argument, NULL, 'm'},
    {"credential-ttl", required_argument, NULL, 't'},
    {"connect-rate", required_argument, NULL, 'C'},
    {"restore", required_argument, NULL, 'R'},
    {"log-level", required_argument, NULL, 'l'},
    {"help", no_argument, NULL, 'h'},
    {"nbd", required_argument, NULL, 'n'},
    {"nbd-connections", required_argument, NULL, 'N'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

const char *keys_name(enum rtrs_keys keys)
{
    return keys == RTRS_KEYS_PER_IO ? "per-io" : "plain";
}

const char *cache_name(bool write_back)
{
    return write_back ? "writeback" : "writethrough";
}

const char *tls_name(bool required)
{
    return required ? "required" : "optional";
}

/* A ",NAME=VALUE" behind an option's text, with one of two values. */
struct setting {
    const char *name, *values[2];
    bool given, is_second;
};

static int take_setting(const char *text, struct setting *settings, size_t count,
                        struct error *error)
{
    size_t length = strcspn(text, "=");
    struct setting *setting = settings;

    for (size_t i = 0; i < count; i++) {
        if (strlen(settings[i].name) == length && strncmp(text, settings[i].name, length) == 0)
            setting = &settings[i];
    }
    for (size_t i = 0; i < ARRAY_COUNT(setting->values); i++) {
        char spelling[64];
        snprintf(spelling, sizeof(spelling), "%s=%s", setting->name, setting->values[i]);
        if (strcmp(text, spelling) == 0) {
            setting->given = true;
            setting->is_second = i;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "after the comma comes %s=%s or %s=%s, not '%s'",
                     setting->name, setting->values[0], setting->name, setting->values[1], text);
}

/* Cuts them off the text. */
static int take_settings(char *text, struct setting *settings, size_t count, struct error *error)
{
    int r = 0;

    strsep(&text, ",");
    while (r == 0 && text)
        r = take_setting(strsep(&text, ","), settings, count, error);
    return r;
}

static int add_pool(struct options *options, char *text, struct error *error)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    struct setting settings[] = {
        {.name = "cache", .values = {cache_name(false), cache_name(true)}},
        {.name = "io", .values = {"direct", "buffered"}},
    };
    int r = take_settings(text, settings, ARRAY_COUNT(settings), error);

    if (r < 0)
        return r;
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
        (struct pool_config){text, text + length + 1, settings[0].is_second, settings[1].is_second};
    return 0;
}

static int add_listener(struct options *options, char *text, struct error *error)
{
    struct setting keys = {.name = "keys",
                           .values = {keys_name(RTRS_KEYS_PLAIN), keys_name(RTRS_KEYS_PER_IO)}};
    int r = take_settings(text, &keys, 1, error);
    struct listener_config listener = {.keys = keys.is_second ? RTRS_KEYS_PER_IO : RTRS_KEYS_PLAIN};

    if (r < 0)
        return r;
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

static int add_nbd_listener(struct options *options, char *text, struct error *error)
{
    struct setting tls = {.name = "tls", .values = {tls_name(false), tls_name(true)}};
    struct listen_address address;
    int r = take_settings(text, &tls, 1, error);

    if (r < 0)
        return r;
    /* Clients are told the path, so it has to mean the same wherever they run. */
    if (listen_address_parse(text, NBD_DEFAULT_PORT, &address) < 0 ||
        (address.socket_path &&
         (*address.socket_path != '/' || !json_text_is_valid(address.socket_path))))
        return error_set(
            error, -EINVAL,
            "'%s' is not like 192.0.2.1:10809, [2001:db8::1]:10809 or unix:/a/full/path (in UTF-8)",
            text);
    bool is_local = listen_address_is_local(&address);
    if (!is_local && tls.given && !tls.is_second)
        return error_set(error, -EINVAL,
                         "without TLS, %s would send credentials and data over the network in the "
                         "clear; tls=optional is for loopback and Unix sockets",
                         text);
    if (options->nbd_listener_count == MAX_LISTENERS)
        return error_set(error, -EINVAL, "there can be at most %d listeners", MAX_LISTENERS);
    options->nbd_listeners[options->nbd_listener_count++] =
        (struct nbd_listener_config){address, tls.is_second || !is_local};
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
    case 'R':
        options->restore_file = text;
        return 0;
    case 'p':
        return add_pool(options, text, error);
    case 'r':
        return add_listener(options, text, error);
    case 'n':
        return add_nbd_listener(options, text, error);
    case 'N':
        return take_count(text, MAX_NBD_CONNECTIONS, &options->nbd_connections, error);
    case 'w':
        return take_count(text, MAX_WORKERS, &options->worker_count, error);
    case 'q':
        return take_count(text, RTRS_MAX_QUEUE_DEPTH, &options->geometry.queue_depth, error);
    case 'm':
        return take_io_size(text, &options->geometry.max_io_bytes, error);
    case 't':
        return take_count(text, MAX_CREDENTIAL_SECONDS, &options->credential_seconds, error);
    case 'C':
        return take_count(text, MAX_CONNECTS_PER_SECOND, &options->connects_per_second, error);
    case 'l':
        if (log_set_level(text) < 0)
            return error_set(error, -EINVAL, "'%s' is not error, warning, info or debug", text);
        return 0;
    default:
        fputs(letter == 'h' ? usage : "berth-blockd " BERTH_VERSION "\n", stdout);
        return 1;
    }
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    int letter, index;

    *options = (struct options){
        .geometry = {.queue_depth = 128, .max_io_bytes = 128 * KIB},
        .worker_count = MIN(usable_cpus(), DEFAULT_MAX_WORKERS),
        .credential_seconds = 600,
        .nbd_connections = 256,
        .connects_per_second = 20,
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
    if (options->state_directory && options->restore_file)
        return 0;
    if (!options->state_directory || !options->control_socket || !options->pool_count)
        return error_set(error, -EINVAL,
                         "--state-dir, --control and --pool are needed; see --help");
    return 0;
}
