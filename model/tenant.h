/* A customer, with its quotas and what it uses of them. */
#pragma once

#include "model/labels.h"
#include "model/policy.h"
#include "quota/limits.h"

enum {
    REQUESTS_PER_SECOND_MAX = 1000 * 1000,
    TENANT_DEFAULTS_SIZE = 2560, /* holds the longest QoS, all quotas and an ID */
};

enum tenant_state {
    TENANT_ACTIVE,
    TENANT_SUSPENDED,
    TENANT_DELETING,
};

extern const char *const tenant_state_names[];

struct tenant {
    char id[ID_SIZE], name[NAME_SIZE];
    enum tenant_state state;
    struct quota_amounts quota;
    struct quota_amounts used; /* only of the keys before QUOTA_FIRST_OF_NODE */
    struct qos_settings qos;
    char labels[LABELS_TEXT_SIZE];
    uint64_t requests_per_second, keep_deleted_seconds; /* COUNT_UNSET for the server's option */
    int64_t created_at;
    char defaults[TENANT_DEFAULTS_SIZE]; /* as of its creation; see tenant_defaults.h */
    bool unbalanced; /* its quotas and limits have to be divided among the nodes again */
};

extern const struct record_type tenant_type;

/* The rows of a field table for a member `quota`. */
// clang-format off
#define QUOTA_FIELD(name, key, how_sent)                                                           \
    {FIELD_AS("quota_" name, quota.of[key], COUNT, how_sent), .sent_as = "quota." name}
#define QUOTA_FIELDS(how_sent)                                                                     \
    {FIELD(quota, QUOTA, SHOWN | SETTABLE)},                                                       \
    QUOTA_FIELD("capacity_bytes", QUOTA_CAPACITY_BYTES, how_sent),                                 \
    QUOTA_FIELD("volumes", QUOTA_VOLUMES, how_sent),                                               \
    QUOTA_FIELD("snapshots", QUOTA_SNAPSHOTS, how_sent),                                           \
    QUOTA_FIELD("sessions", QUOTA_SESSIONS, how_sent),                                             \
    QUOTA_FIELD("queue_pairs", QUOTA_QUEUE_PAIRS, how_sent),                                       \
    QUOTA_FIELD("memory_regions", QUOTA_MEMORY_REGIONS, how_sent),                                 \
    QUOTA_FIELD("pinned_bytes", QUOTA_PINNED_BYTES, how_sent)
// clang-format on

/* A tenant with a new ID, and with nothing set. */
struct tenant tenant_new(void);

/* The QoS that is in force. Rates per GiB go by the quota of capacity. */
struct qos tenant_qos(const struct tenant *tenant);

/* A tenant's counters for billing, which outlive the tenant. */
struct metering {
    char tenant_id[ID_SIZE], tenant[NAME_SIZE];
    int64_t deleted_at;
    double volume_byte_hours, snapshot_byte_hours;
    uint64_t read_operations, read_bytes, write_operations, write_bytes;
};

extern const struct record_type metering_type;
