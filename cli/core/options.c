#include "cli/core/options.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <sys/utsname.h>

static_assert(OPTION_COUNT <= 8 * sizeof(option_set), "a set has a bit for each option");

const struct option_spec option_specs[OPTION_COUNT] = {
    [OPTION_API] = {"api", "URL", "the API: https://HOST:PORT, http://LOOPBACK:PORT or unix:PATH",
                    .variable = "BERTH_API", .key = "api"},
    [OPTION_TOKEN_FILE] = {"token-file", "FILE", "holds the API token; or set $BERTH_TOKEN",
                           .variable = "BERTH_TOKEN_FILE", .key = "token_file"},
    [OPTION_CA_FILE] = {"ca-file", "FILE", "the authorities to trust for HTTPS, as PEM",
                        .variable = "BERTH_CA_FILE", .key = "ca_file"},
    [OPTION_TENANT] = {"tenant", "NAME", "the tenant to act for", .variable = "BERTH_TENANT",
                       .key = "tenant"},
    [OPTION_CONFIG] = {"config", "FILE", "the config file", .variable = "BERTH_CONFIG"},
    [OPTION_JSON] = {"json", .help = "print JSON"},
    [OPTION_HELP] = {"help", .help = "describe the command"},
    [OPTION_VERSION] = {"version", .help = "print the version"},
    [OPTION_SIZE] = {"size", "SIZE", .help = "such as 10GiB; K, M, G, T and P are powers of 1024"},
    [OPTION_POOL] = {"pool", "POOL", .help = "a pool of storage"},
    [OPTION_ZONE] = {"zone", "ZONE", .help = "a zone of storage nodes"},
    [OPTION_NODE] = {"node", "NODE", .help = "a storage node; only for the operator"},
    [OPTION_ADDRESS] = {"address", "IP[:PORT]",
                        .help = "where berth-api is to reach this node (port 7421)"},
    [OPTION_CONTROL] = {"control", "SOCKET",
                        .help = "the control socket of berth-blockd, if not the usual one"},
    [OPTION_NODE_ONLY] = {"node-only",
                          .help = "set up no API, for a node that is to join a cluster"},
    [OPTION_VOLUME] = {"volume", "VOLUME", .help = "the snapshot's volume"},
    [OPTION_SNAPSHOT] = {"snapshot", "SNAPSHOT", .help = "a snapshot of the volume"},
    [OPTION_FROM_SNAPSHOT] = {"from-snapshot", "SNAPSHOT",
                              .help = "start as a copy of this snapshot"},
    [OPTION_FROM_VOLUME] = {"from-volume", "VOLUME", .help = "start as a copy of this volume"},
    [OPTION_THICK] = {"thick", .help = "allocate all its space now"},
    [OPTION_BLOCK_SIZE] = {"block-size", "BYTES", "the size of its logical blocks: 512 or 4096",
                           .choices = "512 4096"},
    [OPTION_RENAME] = {"rename", "NAME", .help = "the new name"},
    [OPTION_CAPACITY] = {"capacity", "SIZE",
                         .help =
                             "the most that volumes and snapshots may add up to, or 'unlimited'"},
    [OPTION_VOLUMES] = {"volumes", "N", .help = "the most volumes, or 'unlimited'"},
    [OPTION_SNAPSHOTS] = {"snapshots", "N", .help = "the most snapshots, or 'unlimited'"},
    [OPTION_SESSIONS] = {"sessions", "N", .help = "the most connected sessions, or 'unlimited'"},
    [OPTION_QUEUE_PAIRS] = {"queue-pairs", "N",
                            .help = "the most RDMA queue pairs, or 'unlimited'"},
    [OPTION_MEMORY_REGIONS] = {"memory-regions", "N",
                               .help = "the most RDMA memory regions, or 'unlimited'"},
    [OPTION_PINNED] = {"pinned", "SIZE", .help = "the most pinned memory, or 'unlimited'"},
    [OPTION_REQUEST_RATE] = {"request-rate", "N", .help = "API requests in a second, or 'default'"},
    [OPTION_KEEP_DELETED] =
        {"keep-deleted", "TIME",
         .help = "how long deleted volumes can be restored, such as 7d, or 'default'"},
    [OPTION_QOS] = {"qos", "SETTINGS",
                    .help = "such as iops.limit=500,weight=2; 'none' removes one or all"},
    [OPTION_POLICY] = {"policy", "POLICY", .help = "a QoS policy, or 'none'"},
    [OPTION_LABEL] = {"label", "LABEL",
                      "KEY=VALUE; KEY- removes one, and in a list KEY matches any value",
                      .repeats = true},
    [OPTION_STATE] =
        {"state", "STATE", .help = "only those in this state",
         .choices = "creating available growing rolling_back moving deleting active suspended"},
    [OPTION_RATES] = {"rates", "RATES",
                      .help =
                          "such as iops=20000,bytes_per_second=1GiB; 'none' removes one or all"},
    [OPTION_OVERCOMMIT] = {"overcommit", "RATIO",
                           .help = "how many times its space a pool may promise, or 'unlimited'"},
    [OPTION_APPLY] = {"apply", .help = "make 80% of the result the pool's rates"},
    [OPTION_CPUS] = {"cpus", "N",
                     .help = "the host's possible CPUs, so that an attach can check quotas"},
    [OPTION_NVME_ADDRESS] = {"nvme-address", "IP",
                             "an address of the host, for NVMe without a secret; 'none' ends that",
                             .repeats = true},
    [OPTION_NVME_HOST_NQN] = {"nvme-host-nqn", "NQN", .help = "with that, the host's own NQN"},
    [OPTION_HOST] = {"host", "HOST",
                     .help =
                         "a compute host; for a volume the default is $BERTH_HOST or the host name",
                     .key = "host"},
    [OPTION_NAME] = {"name", "NAME", .help = "an NBD attachment that has no host"},
    [OPTION_PROTOCOL] = {"protocol", "PROTOCOL",
                         .help = "rnbd (the default), nvme-rdma, nvme-tcp, nbd or auto",
                         .choices = "rnbd nvme-rdma nvme-tcp nbd auto"},
    [OPTION_MODE] = {"mode", "MODE", .help = "ro, rw (the default) or migration",
                     .choices = "ro rw migration"},
    [OPTION_TRAFFIC_CLASS] = {"traffic-class", "N", "the ToS byte of RDMA packets, from 0 to 255",
                              .variable = "BERTH_TRAFFIC_CLASS", .key = "traffic_class"},
    [OPTION_ACK_TIMEOUT] = {"ack-timeout", "N",
                            .help = "resend an RDMA packet after 4.096 microseconds times 2^N"},
    [OPTION_DEDICATED] = {"dedicated", .help = "use a session that no other volume shares"},
    [OPTION_FUSED_READS] = {"fused-reads",
                            .help =
                                "use fused reads on any Linux from 6.12; they hang an older one"},
    [OPTION_NO_FUSED_READS] = {"no-fused-reads", .help = "start a new session without fused reads"},
    [OPTION_DURATION] = {"duration", "TIME",
                         .help = "of each load, from 1s to 5m; the default is 5s"},
    [OPTION_OPERATOR] = {"operator", .help = "the operator's own tokens"},
    [OPTION_ROLE] = {"role", "ROLE",
                     "a tenant's admin (the default) or reader; or monitor, join or operator",
                     .choices = "admin reader monitor join operator"},
    [OPTION_EXPIRES_IN] = {"expires-in", "TIME",
                           .help = "how long it lasts, such as 90d; the units are s, m, h and d"},
    [OPTION_SINCE] = {"since", "WHEN",
                      .help = "a time ago, such as 2h, or one such as 2030-01-31T08:00:00Z"},
    [OPTION_UNTIL] = {"until", "WHEN", .help = "the end of the period, in the same forms"},
    [OPTION_ID] = {"id", "ID",
                   .help = "only events with this ID of an object, a token or a request"},
    [OPTION_OUTCOME] = {"outcome", "OUTCOME", "done, refused, failed or unfinished",
                        .choices = "done refused failed unfinished"},
    [OPTION_INTERVAL] = {"interval", "SECONDS", .help = "between updates; the default is 2"},
    [OPTION_ROUNDS] = {"count", "N", .help = "end after this many updates"},
    [OPTION_ALL] = {"all", .help = "all of them, as described above"},
    [OPTION_DETACH] = {"detach", .help = "also end all its attachments"},
    [OPTION_PURGE] = {"purge", .help = "delete the data now, beyond restoring"},
    [OPTION_KEEP_TOKENS] = {"keep-tokens", .help = "leave the backup's tokens valid"},
    [OPTION_DROP_MISSING] = {"drop-missing",
                             .help = "forget volumes whose files a restored node lacks"},
    [OPTION_REPAIR] = {"repair", .help = "mend what can be mended without deleting data"},
    [OPTION_SALVAGE] = {"salvage", .help = "read what is left of a damaged pool or volume"},
    [OPTION_DELETE_ORPHAN] = {"delete-orphan", "ID", "first delete this orphan's data for good",
                              .repeats = true},
    [OPTION_NO_WAIT] = {"no-wait", .help = "do not wait for work that goes on in the background"},
    [OPTION_FORCE] = {"force", .help = "override the safeguard described above"},
    [OPTION_FILE] = {"file", "FILE",
                     .help = "a file; for an image also a block device, or - for a pipe"},
    [OPTION_RAW] = {"raw", .help = "copy the bytes as they are, whatever they look like"},
    [OPTION_DIR] = {"dir", "DIR", .help = "holds all state; made if missing"},
    [OPTION_RDMA] = {"rdma", "ADDRESS", "an RDMA address to serve volumes on", .repeats = true},
    [OPTION_NVME_RDMA] = {"nvme-rdma", "ADDRESS", "an IP:PORT to serve NVMe over RDMA on",
                          .repeats = true},
    [OPTION_NVME_TCP] = {"nvme-tcp", "ADDRESS",
                         "an IP:PORT[,tls=optional] to serve NVMe over TCP on", .repeats = true},
    [OPTION_NBD] = {"nbd", "ADDRESS", "an IP:PORT or unix:PATH to serve NBD on", .repeats = true},
    [OPTION_CATALOG] = {"catalog", "URI", .help = "the catalog, if not the one in DIR"},
    [OPTION_LOG_LEVEL] = {"log-level", "LEVEL",
                          .help = "error, warning, info (the default) or debug",
                          .choices = "error warning info debug"},
    [OPTION_DISK] = {"disk", "[NAME=]DEVICE", "a blank device or a file, to become a disk pool",
                     .choices = "FILE"},
    [OPTION_POOL_DIR] = {"pool-dir", "DIR",
                         .help =
                             "an empty directory for a pool of files; without --disk, /srv/berth"},
    [OPTION_SERVER_NAME] = {"server-name", "NAME",
                            "another DNS name or address by which hosts reach the API",
                            .repeats = true},
    [OPTION_CONFIG_DIR] =
        {"config-dir", "DIR",
         .help = "in place of /etc/berth; it starts nothing, and changes only --disk outside"},
};

/* What getopt_long() returns. */
enum {
    GOT_WORD = 1,
    GOT_FIRST_OPTION = 256,
};

static void describe_for_getopt(struct option table[OPTION_COUNT])
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        int argument = option_specs[id].value_name ? required_argument : no_argument;
        table[id] = (struct option){option_specs[id].name, argument, NULL, GOT_FIRST_OPTION + id};
    }
}

static int add_word(struct command_line *line, const char *word, struct error *error)
{
    if (line->word_count == WORD_LIMIT)
        return error_set(error, -EINVAL, "too many arguments");
    line->words[line->word_count++] = word;
    return 0;
}

static int add_option(struct command_line *line, enum option_id id, const char *value,
                      struct error *error)
{
    const struct option_spec *spec = &option_specs[id];
    size_t count = 0;

    line->given |= (option_set)1 << id;
    if (!spec->value_name)
        return 0;
    /* An empty value, as from an unset shell variable, must not fall back to a default or swallow
     * the next option. */
    if (!value || !*value || strncmp(value, "--", 2) == 0)
        return error_set(error, -EINVAL, "--%s needs a value", spec->name);
    while (line->values[id][count])
        count++;
    if (count == VALUE_LIMIT || (count > 0 && !spec->repeats))
        return error_set(error, -EINVAL, "--%s is given too often", spec->name);
    line->values[id][count] = value;
    return 0;
}

/* `text` is the argument that getopt_long() answered with `got`. */
static int take(struct command_line *line, int got, const char *text, struct error *error)
{
    int length = strcspn(text, "="); /* what follows could be a secret */
    int id = (got == ':' || got == '?' ? optopt : got) - GOT_FIRST_OPTION;

    if (got == GOT_WORD)
        return add_word(line, text, error);
    if (strcmp(text, "-h") == 0)
        return add_option(line, OPTION_HELP, NULL, error);
    /* Abbreviations are refused, since a new option could change what they mean. */
    if (id < 0 || (size_t)length != strlen("--") + strlen(option_specs[id].name))
        return error_set(error, -EINVAL, "unknown option %.*s", length, text);
    if (got == '?')
        return error_set(error, -EINVAL, "%.*s takes no value", length, text);
    return add_option(line, id, got == ':' ? NULL : optarg, error);
}

int command_line_parse(struct command_line *line, int argc, char **argv, struct error *error)
{
    struct option table[OPTION_COUNT + 1] = {0};

    *line = (struct command_line){0};
    describe_for_getopt(table);
    for (;;) {
        const char *text = argv[optind];
        int got = getopt_long(argc, argv, "-:", table, NULL);
        if (got == -1)
            break;
        int r = take(line, got, text, error);
        if (r < 0)
            return r;
    }
    line->rest = argv + optind;
    return 0;
}

const char *option_value(const struct command_line *line, enum option_id id)
{
    return line->values[id][0];
}

const char *environment_value(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value ? value : NULL;
}

const char *option_setting(const struct command_line *line, enum option_id id)
{
    const char *value = option_value(line, id);

    return value ?: environment_value(option_specs[id].variable) ?: line->configured[id];
}

static const char *node_name(void)
{
    static struct utsname system;

    uname(&system);
    return system.nodename;
}

static const char *default_host(const struct command_line *line)
{
    return environment_value("BERTH_HOST") ?: line->configured[OPTION_HOST] ?: node_name();
}

const char *option_host(const struct command_line *line)
{
    return option_value(line, OPTION_HOST) ?: default_host(line);
}

bool option_host_is_this_machine(const struct command_line *line)
{
    const char *host = option_host(line);

    return strcmp(host, default_host(line)) == 0 || strcmp(host, node_name()) == 0;
}
