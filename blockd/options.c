#include "blockd/options.h"

#include <errno.h>
#include <grp.h>
#include <string.h>

#include "auth/credential.h"
#include "blockd/cpu_list.h"
#include "blockd/frontend/nbd/wire.h"
#include "blockd/store/pool_types.h"
#include "blockd/store/suffixes.h"
#include "common/json/fields.h"
#include "common/units.h"
#include "transport/nvme_rdma.h"

enum {
    MAX_NBD_CONNECTIONS = 16384,
    MAX_NVME_TCP_CONNECTIONS = 1000000,
    MAX_CONNECTS_PER_SECOND = 100000,
};

const char *keys_name(enum rtrs_keys keys)
{
    return keys == RTRS_KEYS_PER_IO ? "per-io" : "plain";
}

const char *tls_name(bool required)
{
    return required ? "required" : "optional";
}

static int add_pool(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    char *name = value->text;
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

    if (!length || length > POOL_NAME_MAX_BYTES || name[length] != '=' || !name[length + 1] ||
        name[length + 1] == ',')
        return error_set(error, -EINVAL,
                         "write NAME=DIR or NAME=disk:PATH, with a name of up to %d small letters, "
                         "digits and dashes",
                         POOL_NAME_MAX_BYTES);
    name[length] = '\0';
    for (size_t i = 0; i < options->pool_count; i++) {
        if (strcmp(options->pools[i].name, name) == 0)
            return error_set(error, -EINVAL, "there are two pools named %s", name);
    }
    struct pool_config *config = &options->pools[options->pool_count++];
    *config = (struct pool_config){.name = name};
    return pool_config_parse(name + length + 1, value->line, config, error);
}

static int add_listener(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    char *text = value->text;
    struct suffix keys = {.name = "keys",
                          .values = {keys_name(RTRS_KEYS_PLAIN), keys_name(RTRS_KEYS_PER_IO)}};
    int r = take_suffixes(text, &keys, 1, error);
    struct listener_config listener = {.keys = keys.is_second ? RTRS_KEYS_PER_IO : RTRS_KEYS_PLAIN};

    if (r < 0)
        return r;
    if (rtrs_address_parse(text, &listener.address) < 0)
        return error_set(error, -EINVAL,
                         "'%s' is not like 192.0.2.1:1234, [2001:db8::1]:1234 or "
                         "gid:[fe80::2]:1234 (where the port is below 32768)",
                         text);
    options->listeners[FABRIC_RNBD][options->listener_counts[FABRIC_RNBD]++] = listener;
    return 0;
}

static int refuse_nvme_address(const char *text, struct error *error)
{
    return error_set(error, -EINVAL, "'%s' is not like 192.0.2.1:4420 or [2001:db8::1]:4420", text);
}

static int add_nvme_listener(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    struct listener_config listener = {0};

    if (nvme_address_parse(value->text, &listener.address) < 0)
        return refuse_nvme_address(value->text, error);
    options->listeners[FABRIC_NVME][options->listener_counts[FABRIC_NVME]++] = listener;
    return 0;
}

/* A host's paths differ in their IP addresses, and not in their ports. */
static int check_nvme_tcp_address(const struct options *options, const union endpoint *address,
                                  struct error *error)
{
    char host[INET6_ADDRSTRLEN];

    endpoint_format_host(host, address);
    if (endpoint_is_wildcard(address))
        return error_set(error, -EINVAL,
                         "hosts are told this address, and cannot connect to %s; give this "
                         "machine's address on each storage network",
                         host);
    for (size_t i = 0; i < options->nvme_tcp_listener_count; i++) {
        if (endpoint_is_same_host(address, &options->nvme_tcp_listeners[i].address.endpoint))
            return error_set(error, -EINVAL, "%s is given twice; each path needs its own address",
                             host);
    }
    return 0;
}

static int add_nvme_tcp_listener(void *context, const struct setting_value *value,
                                 struct error *error)
{
    struct options *options = context;
    struct suffix tls = {.name = "tls", .values = {tls_name(false), tls_name(true)}};
    union endpoint address;
    int r = take_suffixes(value->text, &tls, 1, error);

    if (r == 0 && endpoint_parse(value->text, NVME_RDMA_IP_PORT, &address) < 0)
        r = refuse_nvme_address(value->text, error);
    r = r ?: check_nvme_tcp_address(options, &address, error);
    if (r == 0)
        options->nvme_tcp_listeners[options->nvme_tcp_listener_count++] =
            (struct socket_listener_config){
                {.endpoint = address}, tls.given ? tls.is_second : !endpoint_is_loopback(&address)};
    return r;
}

static int add_nbd_listener(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    char *text = value->text;
    struct suffix tls = {.name = "tls", .values = {tls_name(false), tls_name(true)}};
    struct listen_address address;
    int r = take_suffixes(text, &tls, 1, error);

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
    options->nbd_listeners[options->nbd_listener_count++] =
        (struct socket_listener_config){address, tls.is_second || !is_local};
    return 0;
}

static int take_queue_depth(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    uint64_t depth;

    if (parse_count(value->text, 1, RTRS_MAX_QUEUE_DEPTH, &depth) < 0)
        return error_set(error, -EINVAL, "'%s' is not a number from 1 to %d", value->text,
                         RTRS_MAX_QUEUE_DEPTH);
    options->geometry.queue_depth = depth;
    return 0;
}

static int take_io_size(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    uint64_t bytes;

    if (parse_size(value->text, &bytes) < 0 || !bytes || bytes % (4 * KIB) ||
        bytes > RTRS_MAX_IO_BYTES)
        return error_set(error, -EINVAL, "'%s' is not a multiple of 4KiB up to 508KiB",
                         value->text);
    options->geometry.max_io_bytes = bytes;
    return 0;
}

static int take_traffic_class(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    uint64_t traffic_class;

    if (parse_count(value->text, 0, UINT8_MAX, &traffic_class) < 0)
        return error_set(error, -EINVAL,
                         "'%s' is not a number from 0 to 255; it is four times the DSCP, plus 2 "
                         "for ECN",
                         value->text);
    options->sets_traffic_class = true;
    options->traffic_class = traffic_class;
    return 0;
}

static int take_worker_cpus(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    int r = cpu_list_parse(value->text, &options->worker_cpus, error);

    if (r < 0)
        return r;
    unsigned cpus = CPU_COUNT(&options->worker_cpus), workers = options->worker_count;
    if (cpus > MAX_WORKERS)
        return error_set(error, -EINVAL, "there can be at most %d workers, not %u", MAX_WORKERS,
                         cpus);
    if (workers && workers != cpus)
        return error_set(error, -EINVAL,
                         "it needs one CPU for each of the %u workers, and has %u; leave out the "
                         "number of workers",
                         workers, cpus);
    options->worker_count = cpus;
    return 0;
}

static int take_group(void *options, const struct setting_value *value, struct error *error)
{
    if (!getgrnam(value->text))
        return error_set(error, -EINVAL, "there is no group '%s'", value->text);
    return setting_take_text(options, value, error);
}

#define AT(field) .offset = offsetof(struct options, field)

static const struct setting settings[] = {
    {"state-dir", "DIR", "where this node keeps its key and its copy of the catalog",
     setting_take_text, AT(state_directory), .traits = SETTING_REQUIRED | SETTING_PATH},
    {"control", "SOCKET", "the Unix socket on which berth-api steers it", setting_take_socket,
     AT(control_socket), .traits = SETTING_REQUIRED_TO_SERVE | SETTING_PATH},
    {"socket-group", "GROUP", "who may use that socket, beside this daemon's user", take_group,
     AT(socket_group)},
    {"pool", "NAME=PLACE",
     "disk:PATH or DIR, optionally with ,cache=writeback (DIR: and ,io=buffered); or rbd:POOL",
     add_pool, .repeats = MAX_POOLS, .traits = SETTING_REQUIRED_TO_SERVE},
    {"rdma", "ADDRESS[:PORT]",
     "listen on an IP address or a gid:GID (port 1234), optionally with ,keys=per-io", add_listener,
     .repeats = MAX_LISTENERS},
    {"nvme-rdma", "ADDRESS[:PORT]", "listen for NVMe over RDMA on an IP address (port 4420)",
     add_nvme_listener, .repeats = MAX_LISTENERS},
    {"nvme-tcp", "ADDRESS[:PORT]",
     "listen for NVMe over TCP (port 4420), with TLS off this machine unless ,tls=optional",
     add_nvme_tcp_listener, .repeats = MAX_ADVERTISED_PATHS},
    {"nvme-tcp-connections", "N",
     "NVMe queues over TCP in all (default by the limit on descriptors)", setting_take_count,
     AT(nvme_tcp_connections), .most = MAX_NVME_TCP_CONNECTIONS},
    {"nvme-queues", "N", "the most IO queues that an NVMe host gets on each path, up to 64",
     setting_take_count, AT(nvme_queues), .most = NVME_MAX_IO_QUEUES, .fallback = "8"},
    {"traffic-class", "N", "the ToS byte of RDMA packets, up to 255 (default as each host's)",
     .take = take_traffic_class},
    {"ack-timeout", "N",
     "resend an RDMA packet after 4.096 microseconds times 2^N, up to 31 (default as each host)",
     setting_take_count, AT(ack_timeout), .most = RTRS_MAX_ACK_TIMEOUT},
    {"nbd", "ADDRESS[:PORT]|unix:PATH",
     "listen for NBD (port 10809), with TLS off this machine or after ,tls=required",
     add_nbd_listener, .repeats = MAX_LISTENERS},
    {"nbd-connections", "N", "NBD connections in all, of which a tenant gets a quarter",
     setting_take_count, AT(nbd_connections), .most = MAX_NBD_CONNECTIONS, .fallback = "256"},
    {"workers", "N", "threads that serve IO (default one per CPU, up to 8)", setting_take_count,
     AT(worker_count), .most = MAX_WORKERS},
    {"worker-cpus", "LIST", "pin one worker to each of these CPUs, such as 2-5,8",
     .take = take_worker_cpus},
    {"queue-depth", "N", "requests that a session can have under way, up to 512", take_queue_depth,
     .fallback = "128"},
    {"max-io-size", "SIZE", "the largest request, a multiple of 4KiB up to 508KiB", take_io_size,
     .fallback = "128KiB"},
    {"connect-rate", "N", "RDMA paths and NVMe queues that a tenant may connect in a second",
     setting_take_count, AT(connects_per_second), .most = MAX_CONNECTS_PER_SECOND,
     .fallback = "20"},
    {"credential-ttl", "N", "seconds until an unused credential expires", setting_take_count,
     AT(credential_seconds), .most = CREDENTIAL_MAX_SECONDS, .fallback = "600",
     .traits = SETTING_LIVE},
    {"check-devices", NULL, "try what the listeners' RDMA cards can serve, print it, and end",
     .traits = SETTING_ACTION},
    {"restore", "FILE", "take the keys from a backup, and end; needs only --state-dir",
     setting_take_text, AT(restore_file), .traits = SETTING_ACTION},
    {"restore-node", "NAME", "whose keys to take, by name or ID, if the backup has several nodes",
     setting_take_text, AT(restored_node), .partner = "restore", .traits = SETTING_ACTION},
    SETTINGS_END,
};

const struct program blockd_program = {
    .name = "berth-blockd",
    .summary = "serve Berth's volumes",
    .description = "Serves Berth volumes to RNBD clients, to NVMe hosts over RDMA and TCP, and to "
                   "NBD clients.",
    .config_path = CONFIG_DIRECTORY "/blockd.conf",
    .settings = settings,
    .options_bytes = sizeof(struct options),
};
