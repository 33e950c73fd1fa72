#include "model/tenant.h"

#include <time.h>

#include "common/units.h"
#include "model/kind.h"
#include "model/record_json.h"
#include "quota/qos_json.h"

const char *const tenant_state_names[] = {"active", "suspended", "deleting", NULL};

/* Deleting a tenant with all that it has takes two requests, so that no single slip does it. */
static const unsigned next_states[] = {
    [TENANT_ACTIVE] = STATE(TENANT_SUSPENDED),
    [TENANT_SUSPENDED] = STATE(TENANT_ACTIVE) | STATE(TENANT_DELETING),
    [TENANT_DELETING] = 0,
};

struct tenant tenant_new(void)
{
    struct tenant tenant = {.quota = quota_unlimited(),
                            .labels = NO_LABELS,
                            .requests_per_second = COUNT_UNSET,
                            .keep_deleted_seconds = COUNT_UNSET,
                            .created_at = time(NULL)};

    kind_new_id(KIND_TENANT, tenant.id);
    return tenant;
}

struct qos tenant_qos(const struct tenant *tenant)
{
    return qos_resolve(&tenant->qos.of_policy, &tenant->qos.own,
                       tenant->quota.of[QUOTA_CAPACITY_BYTES]);
}

static json_t *show_effective_qos(const void *tenant)
{
    const struct qos qos = tenant_qos(tenant);

    return qos_to_json(&qos);
}

#define RECORD struct tenant
#define USED(name, key) FIELD_AS("used_" name, used.of[key], COUNT, TRANSIENT)

static const struct field tenant_fields[] = {
    {FIELD(id, TEXT, SHOWN | IMPLIED)},
    {FIELD(name, NAME, SHOWN | SETTABLE)},
    {FIELD(state, CHOICE, SHOWN), .choices = tenant_state_names, .next_states = next_states},
    QUOTA_FIELDS(SENT),
    {USED("capacity_bytes", QUOTA_CAPACITY_BYTES)},
    {USED("volumes", QUOTA_VOLUMES)},
    {USED("snapshots", QUOTA_SNAPSHOTS)},
    {FIELD(labels, LABELS, SHOWN | SETTABLE)},
    {FIELD(requests_per_second, OPTIONAL_COUNT, SHOWN | SETTABLE), .least = 1,
     .most = REQUESTS_PER_SECOND_MAX},
    {FIELD(keep_deleted_seconds, OPTIONAL_COUNT, SHOWN | SETTABLE), .most = DURATION_MAX_SECONDS},
    {FIELD(created_at, TIME, SHOWN)},
    {FIELD(defaults, TEXT, NULLABLE)},
    QOS_SETTINGS_FIELDS(SENT),
    {COMPUTED("effective_qos", show_effective_qos, SHOWN)},
    {FIELD(unbalanced, FLAG, TRANSIENT)},
};

const struct record_type tenant_type = RECORD_TYPE(tenant_fields);

static json_t *show_now(UNUSED const void *record)
{
    return time_to_json(time(NULL));
}

#undef RECORD
#define RECORD struct metering

static const struct field metering_fields[] = {
    {FIELD(tenant_id, TEXT, SHOWN)},
    {FIELD(tenant, TEXT, DERIVED | SHOWN)},
    {FIELD(deleted_at, TIME, NULLABLE | SHOWN)},
    {COMPUTED("at", show_now, SHOWN)},
    {FIELD(volume_byte_hours, REAL, DERIVED | SHOWN)},
    {FIELD(snapshot_byte_hours, REAL, DERIVED | SHOWN)},
    {FIELD(read_operations, COUNT, DERIVED | SHOWN)},
    {FIELD(read_bytes, COUNT, DERIVED | SHOWN)},
    {FIELD(write_operations, COUNT, DERIVED | SHOWN)},
    {FIELD(write_bytes, COUNT, DERIVED | SHOWN)},
};

const struct record_type metering_type = RECORD_TYPE(metering_fields);
