#include <string.h>

#include "cli/commands/qos_options.h"
#include "cli/disk/commands.h"

/* A pool's capacity is set below what was measured. The scheduler can share out IO only if queues
 * form in the scheduler, and not in the disk. */
enum {
    USABLE_PERCENT = 80
};

#define POOL_PATH(...)                                                                             \
    CLIENT_QUERY(CLIENT_PATH("pools", __VA_ARGS__), "node", option_value(call->line, OPTION_NODE))

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"NODE", .key = "node_id"},
    {"TYPE", .key = "type"},
    {"CACHE", .key = "cache"},
    {"BLOCK", "block_bytes", .format = CELL_SIZE},
    {"TOTAL", "total_bytes", .format = CELL_SIZE},
    {"FREE", "free_bytes", .format = CELL_SIZE},
    {"THIN", "thin_bytes", .format = CELL_SIZE},
    {"THICK", "thick_bytes", .format = CELL_SIZE},
    {"OVERCOMMIT", "overcommit_ratio", .absent = "unlimited"},
    {"HEALTH", .key = "health"},
    {"FULL", .key = "full"},
    {"REFUSED", .key = "refused_tenants"},
    {"REFLINKS", .key = "reflinks"},
    {"LARGEST", "max_volume_bytes", .format = CELL_SIZE},
    {"RESERVED%", .key = "reserved_percent"},
    {"RATES", "capacity", .format = CELL_SETTINGS},
    {"TROUBLE", .key = "trouble"},
    {0},
};

static int list_pools(struct invocation *call)
{
    return request_list(call, CLIENT_PATH("pools"), columns);
}

static int read_overcommit(struct invocation *call, json_t *body)
{
    const char *text = option_value(call->line, OPTION_OVERCOMMIT);

    if (!text)
        return 0;
    bool unlimited = strcmp(text, "unlimited") == 0;
    json_auto_t *ratio = unlimited ? json_null() : json_loads(text, JSON_DECODE_ANY, NULL);
    if (!unlimited && !json_is_number(ratio))
        return usage_error(
            call, "--overcommit takes a number such as 1.5, or 'unlimited', not '%s'", text);
    json_object_set(body, "overcommit_ratio", ratio);
    return 0;
}

static int set_pool(struct invocation *call)
{
    json_auto_t *body = json_object();
    int r = settings_option(call, OPTION_RATES, body, "capacity") ?: read_overcommit(call, body);

    if (r == 0 && !json_object_size(body))
        return usage_error(call, "nothing to set; pass --rates or --overcommit");
    return r < 0 ? r
                 : request_change(call, "PATCH", POOL_PATH(call->operand), json_incref(body),
                                  columns);
}

static int apply_measured(struct invocation *call, json_t *measured)
{
    json_t *capacity = json_object_get(measured, "capacity"), *rate;
    const char *key;

    json_object_foreach (capacity, key, rate)
        json_integer_set(rate, howmany(json_integer_value(rate) * USABLE_PERCENT, 100));
    json_object_update_new(capacity, json_pack("{sn sn}", "iops", "bytes_per_second"));
    return request_change(call, "PATCH", POOL_PATH(call->operand),
                          json_pack("{s:O}", "capacity", capacity), columns);
}

static int measure_pool(struct invocation *call)
{
    static const struct column measured_columns[] = {
        {"READ IOPS", .key = "capacity.read_iops"},
        {"WRITE IOPS", .key = "capacity.write_iops"},
        {"READ PER SECOND", "capacity.read_bytes_per_second", .format = CELL_SIZE},
        {"WRITE PER SECOND", "capacity.write_bytes_per_second", .format = CELL_SIZE},
        {0},
    };
    struct client_path path = POOL_PATH(call->operand, "measurements");
    json_auto_t *body = json_pack("{s:b}", "force", switch_is_on(call, OPTION_FORCE));
    json_auto_t *measured = NULL;

    if (!switch_is_on(call, OPTION_APPLY))
        return request_change(call, "POST", path, json_incref(body), measured_columns);
    int r = client_call(&call->client, "POST", path, body, &measured, &call->error);
    return r < 0 ? r : apply_measured(call, measured);
}

static int abandon_pool(struct invocation *call)
{
    static const struct column lost_columns[] = {
        {"LOST VOLUMES", .key = "lost_volumes"},
        {"LOST SNAPSHOTS", .key = "lost_snapshots"},
        {0},
    };

    return request_change(call, "POST", POOL_PATH(call->operand, "abandon"),
                          json_pack("{s:b}", "force", switch_is_on(call, OPTION_FORCE)),
                          lost_columns);
}

static const struct command commands[] = {
    {"list", NULL, "Lists the pools, their space and their rates.", .run = list_pools},
    {"set", "NAME", "Sets the rates that QoS shares out in a pool, and its overcommit ratio.",
     .optional = WITH(RATES) | WITH(OVERCOMMIT) | WITH(NODE), .run = set_pool},
    {"measure", "NAME", "Measures a pool's rates, in about 10 s.",
     "It refuses a pool with attached volumes, which it would slow; --force measures anyway.",
     .optional = WITH(APPLY) | WITH(FORCE) | WITH(NODE), .run = measure_pool},
    {"abandon", "NAME", "Gives up a pool that is missing or has failed, for good.",
     "It refuses a pool that holds volumes; --force gives those up for lost. It deletes no file.\n"
     "A blank disk that is mounted in the pool's place then becomes the pool.",
     .optional = WITH(FORCE) | WITH(NODE), .run = abandon_pool},
    {"format", "PATH", "Makes a disk pool on a blank device or in a file.",
     "With --size it makes a new file, and allocates all of it. It needs no running service.\n"
     "It refuses a device or a file that is in use. It also refuses one that holds a pool, a\n"
     "filesystem, partitions or another signature, and a file with data; --force erases those.",
     .optional = WITH(SIZE) | WITH(FORCE), .offline = true, .run = format_pool},
    {"check", "PATH", "Checks the metadata of a disk pool that is not being served.",
     "It exits with 1 if faults or damaged volumes are left. Only --repair writes: it mends pages\n"
     "from their second copies, and gives up for good those that cannot be read.",
     .optional = WITH(REPAIR), .offline = true, .run = check_disk_pool},
    {"contents", "PATH", "Lists the volumes and snapshots in a disk pool that is not being served.",
     "--salvage also opens a pool whose journal has a gap.", .optional = WITH(SALVAGE),
     .offline = true, .run = list_pool_contents},
    {"extract", "PATH ID FILE",
     "Copies a volume or a snapshot from a disk pool that is not being served into a raw image.",
     "It refuses a FILE that exists; --force replaces it. It refuses a damaged volume; --salvage\n"
     "copies what is left, lists the lost ranges, and exits with 1. --salvage also opens a pool\n"
     "that is badly damaged, where a volume may show the data of other tenants.",
     .optional = WITH(SALVAGE) | WITH(FORCE), .offline = true, .run = extract_from_pool},
};

const struct command_group pool_group = {"pool", "pools of storage", commands,
                                         ARRAY_COUNT(commands)};
