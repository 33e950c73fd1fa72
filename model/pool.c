#include "model/pool.h"

#define RECORD struct pool_settings

static const struct field settings_fields[] = {
    {FIELD(id, TEXT, IMPLIED)},
    {FIELD(node_id, TEXT, IMPLIED)},
    {FIELD(name, TEXT, SENT)},
    {FIELD(capacity, JSON, SENT)},
    {FIELD(overcommit_percent, COUNT, NULLABLE)},
    {FIELD(is_abandoning, FLAG, SENT_IF_SET | TRANSIENT), .sent_as = "abandon"},
};

const struct record_type pool_settings_type = RECORD_TYPE(settings_fields);

static json_t *show_max_volume_bytes(const void *pool)
{
    return json_integer(pool_max_volume_bytes(pool));
}

static json_t *show_overcommit_ratio(const void *record)
{
    uint64_t percent = ((const struct node_pool *)record)->overcommit_percent;

    return percent ? json_real(percent / 100.0) : json_null();
}

static json_t *show_reserved_percent(const void *record)
{
    return json_integer(
        howmany(((const struct node_pool *)record)->reserved_part, QOS_WHOLE_POOL / 100));
}

static json_t *show_health(const void *record)
{
    const struct node_pool *pool = record;

    return json_string(pool->is_reachable ? pool->health : "unknown");
}

#undef RECORD
#define RECORD struct node_pool

static const struct field pool_fields[] = {
    {FIELD(name, TEXT, SHOWN)},
    {FIELD(node_id, TEXT, SHOWN)},
    {FIELD(cache, TEXT, SHOWN)},
    {FIELD(block_bytes, COUNT, SHOWN)},
    {FIELD(total_bytes, COUNT, SHOWN | NOT_IN_ETAG)},
    {FIELD(free_bytes, COUNT, SHOWN | NOT_IN_ETAG)},
    {FIELD(is_full, FLAG, SHOWN | NOT_IN_ETAG), .shown_as = "full"},
    {FIELD(refused_tenants, COUNT, SHOWN | NOT_IN_ETAG)},
    {FIELD(least_volume_bytes, COUNT, 0)},
    {FIELD(has_reflinks, FLAG, SHOWN), .shown_as = "reflinks"},
    {FIELD(shares_thick, FLAG, 0)},
    {FIELD(max_volume_bytes, COUNT, SHOWN), .show = show_max_volume_bytes},
    {FIELD(thin_bytes, COUNT, DERIVED | SHOWN | NOT_IN_ETAG)},
    {FIELD(thick_bytes, COUNT, DERIVED | SHOWN | NOT_IN_ETAG)},
    {FIELD(all_thin_bytes, REAL, DERIVED)},
    {FIELD(all_thick_bytes, REAL, DERIVED)},
    {FIELD(overcommit_percent, COUNT, DERIVED | SHOWN), .shown_as = "overcommit_ratio",
     .show = show_overcommit_ratio},
    {FIELD(capacity, JSON, DERIVED | SHOWN)},
    {FIELD(reserved_part, COUNT, DERIVED | SHOWN | NOT_IN_ETAG), .shown_as = "reserved_percent",
     .show = show_reserved_percent},
    {FIELD(health, TEXT, SHOWN | NOT_IN_ETAG), .show = show_health},
    {FIELD(is_reachable, FLAG, DERIVED)},
    {FIELD(type, TEXT, SHOWN)},
    {FIELD(shared_id, TEXT, NULLABLE)},
    {FIELD(zone, TEXT, NULLABLE | SHOWN)},
    {FIELD_AS("trouble", out_of_service_reason, TEXT, NULLABLE | SHOWN | NOT_IN_ETAG)},
    {FIELD(headroom, REAL, 0)},
};

const struct record_type pool_type = RECORD_TYPE(pool_fields);
