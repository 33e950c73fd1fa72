/* The command line, cut into words and options. Options may stand anywhere before "--". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum option_id {
    OPTION_API,
    OPTION_TOKEN_FILE,
    OPTION_CA_FILE,
    OPTION_TENANT,
    OPTION_CONFIG,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_SIZE,
    OPTION_POOL,
    OPTION_ZONE,
    OPTION_NODE,
    OPTION_ADDRESS,
    OPTION_CONTROL,
    OPTION_VOLUME,
    OPTION_SNAPSHOT,
    OPTION_FROM_SNAPSHOT,
    OPTION_FROM_VOLUME,
    OPTION_THICK,
    OPTION_BLOCK_SIZE,
    OPTION_RENAME,
    OPTION_CAPACITY,
    OPTION_VOLUMES,
    OPTION_SNAPSHOTS,
    OPTION_SESSIONS,
    OPTION_QUEUE_PAIRS,
    OPTION_MEMORY_REGIONS,
    OPTION_PINNED,
    OPTION_REQUEST_RATE,
    OPTION_KEEP_DELETED,
    OPTION_QOS,
    OPTION_POLICY,
    OPTION_LABEL,
    OPTION_STATE,
    OPTION_RATES,
    OPTION_OVERCOMMIT,
    OPTION_APPLY,
    OPTION_CPUS,
    OPTION_NVME_ADDRESS,
    OPTION_NVME_HOST_NQN,
    OPTION_HOST,
    OPTION_NAME,
    OPTION_PROTOCOL,
    OPTION_MODE,
    OPTION_TRAFFIC_CLASS,
    OPTION_ACK_TIMEOUT,
    OPTION_DEDICATED,
    OPTION_FUSED_READS,
    OPTION_NO_FUSED_READS,
    OPTION_DURATION,
    OPTION_OPERATOR,
    OPTION_ROLE,
    OPTION_EXPIRES_IN,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_ID,
    OPTION_OUTCOME,
    OPTION_INTERVAL,
    OPTION_ROUNDS,
    OPTION_ALL,
    OPTION_DETACH,
    OPTION_PURGE,
    OPTION_KEEP_TOKENS,
    OPTION_DROP_MISSING,
    OPTION_REPAIR,
    OPTION_SALVAGE,
    OPTION_DELETE_ORPHAN,
    OPTION_NO_WAIT,
    OPTION_FORCE,
    OPTION_FILE,
    OPTION_RAW,
    OPTION_DIR,
    OPTION_RDMA,
    OPTION_NVME_RDMA,
    OPTION_NVME_TCP,
    OPTION_NBD,
    OPTION_CATALOG,
    OPTION_LOG_LEVEL,
    OPTION_DISK,
    OPTION_POOL_DIR,
    OPTION_SERVER_NAME,
    OPTION_NODE_ONLY,
    OPTION_CONFIG_DIR,
    OPTION_COUNT,
};

typedef unsigned __int128 option_set;

#define WITH(name) ((option_set)1 << OPTION_##name)
#define GLOBAL_OPTIONS                                                                             \
    (WITH(API) | WITH(TOKEN_FILE) | WITH(CA_FILE) | WITH(TENANT) | WITH(CONFIG) | WITH(JSON) |     \
     WITH(HELP) | WITH(VERSION))

static inline bool options_include(option_set set, enum option_id id)
{
    return set >> id & 1;
}

struct option_spec {
    const char *name;
    const char *value_name; /* NULL for a switch */
    const char *help;
    const char *variable; /* the environment variable that gives the default, or NULL */
    const char *key;      /* the config file's key that gives the default after that, or NULL */
    const char *choices;  /* for completion, with spaces between them; or NULL */
    bool repeats;
};

extern const struct option_spec option_specs[OPTION_COUNT];

enum {
    WORD_LIMIT = 8,
    VALUE_LIMIT = 16, /* values of an option that repeats */
};

struct command_line {
    const char *words[WORD_LIMIT];
    unsigned word_count;
    option_set given;
    const char *values[OPTION_COUNT][VALUE_LIMIT + 1]; /* each list ends with NULL */
    const char *configured[OPTION_COUNT];              /* the config file's values, or NULL */
    char **rest;                                       /* what follows "--"; ends with NULL */
};

int command_line_parse(struct command_line *line, int argc, char **argv, struct error *error);

/* The value on the line, or NULL. */
const char *option_value(const struct command_line *line, enum option_id id);

/* The value on the line or else in the environment, or else in the config file, or NULL. */
const char *option_setting(const struct command_line *line, enum option_id id);

/* The compute host that is meant, which is this machine by default. */
const char *option_host(const struct command_line *line);
bool option_host_is_this_machine(const struct command_line *line);

/* Treats an empty variable as unset. */
const char *environment_value(const char *variable);
