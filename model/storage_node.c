#include "model/storage_node.h"

#include "common/json/fields.h"

const char *const node_state_names[] = {"active", "cordoned", "draining", "retired", NULL};

#define ANY (STATE(NODE_ACTIVE) | STATE(NODE_CORDONED) | STATE(NODE_DRAINING) | STATE(NODE_RETIRED))
static const unsigned next_states[] = {
    [NODE_ACTIVE] = ANY,
    [NODE_CORDONED] = ANY,
    [NODE_DRAINING] = ANY,
    [NODE_RETIRED] = 0,
};

struct storage_node node_new(const char *id)
{
    struct storage_node node = {.unverified_since = COUNT_UNSET};

    TEXT_SET(node.id, id);
    for (size_t i = 0; i < LISTENER_KIND_COUNT; i++)
        TEXT_SET(node.listeners[i], "[]");
    return node;
}

bool listener_requires_tls(const json_t *listener)
{
    return text_equals(json_optional_text(listener, "tls") ?: "", "required");
}

bool listener_needs_fused_reads(const json_t *listener)
{
    return json_is_true(json_object_get(listener, "needs_fused_reads"));
}

json_t *node_listeners(const struct storage_node *node, enum protocol protocol)
{
    return json_loads(node->listeners[protocol_listeners(protocol)], 0, NULL);
}

static json_t *show_health(const void *record)
{
    const struct storage_node *node = record;

    return json_string(text_if_any(node->out_of_service_reason)
                           ?: node->reachable ? "ok"
                                              : "unreachable");
}

#define RECORD struct storage_node

static const struct field fields[] = {
    {FIELD(id, TEXT, SHOWN)},
    {FIELD(name, NAME, NULLABLE | SHOWN | SET_BY_PATCH)},
    {FIELD(zone, NAME, NULLABLE | SHOWN | SET_BY_PATCH)},
    {FIELD(address, TEXT, NULLABLE | SHOWN)},
    {FIELD(pin, TEXT, NULLABLE)},
    {FIELD(state, CHOICE, SHOWN), .choices = node_state_names, .next_states = next_states},
    {FIELD(version, TEXT, SHOWN)},
    {FIELD(protocol, COUNT, SHOWN)},
    {FIELD(reachable, FLAG, SHOWN | NOT_IN_ETAG)},
    {FIELD_AS("rdma", listeners[LISTENERS_RDMA], JSON, SHOWN | NOT_IN_ETAG)},
    {FIELD_AS("nvme", listeners[LISTENERS_NVME], JSON, SHOWN | NOT_IN_ETAG)},
    {FIELD_AS("nvme_tcp", listeners[LISTENERS_NVME_TCP], JSON, SHOWN | NOT_IN_ETAG)},
    {FIELD_AS("nbd", listeners[LISTENERS_NBD], JSON, SHOWN | NOT_IN_ETAG)},
    {COMPUTED("health", show_health, SHOWN | NOT_IN_ETAG)},
    {FIELD(volumes, COUNT, DERIVED | SHOWN | NOT_IN_ETAG)},
    {FIELD(is_database_full, FLAG, 0)},
    {FIELD_AS("trouble", out_of_service_reason, TEXT, NULLABLE)},
    {FIELD_AS("unchecked_at", unverified_since, OPTIONAL_COUNT, 0)},
    {FIELD(unadopted, FLAG, 0)},
};

const struct record_type node_type = RECORD_TYPE(fields);
