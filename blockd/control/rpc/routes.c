#include "blockd/control/rpc/routes.h"

#include <string.h>

#include "blockd/control/admit/credentials.h"
#include "blockd/control/listen_nbd.h"
#include "blockd/control/rpc/decode_changes.h"
#include "blockd/control/rpc/errors.h"
#include "blockd/control/rpc/heartbeat.h"
#include "blockd/control/rpc/identity_backup.h"
#include "blockd/control/rpc/inventory.h"
#include "blockd/control/rpc/membership.h"
#include "blockd/control/rpc/metering.h"
#include "blockd/control/rpc/move_data.h"
#include "blockd/control/rpc/status.h"
#include "blockd/control/rpc/usage.h"
#include "blockd/control/state/change.h"
#include "blockd/control/volumes/failures.h"
#include "blockd/control/volumes/removal.h"
#include "blockd/store/measure.h"
#include "quota/qos_json.h"

enum {
    MAX_CONNECTIONS = 65535,
    OBJECT_LOCK_TIMEOUT_MS = 5000,
};

static int post_credential(struct http_exchange *exchange)
{
    struct credential_request request = {0};
    json_t *reply = NULL;
    struct json_fields fields;
    int r = http_fields(exchange, &fields);

    if (r < 0)
        return r;
    json_field_count(&fields, "replaces", JSON_OPTIONAL, 1, INT64_MAX, &request.replaces);
    json_field_bool(&fields, "force", JSON_OPTIONAL, &request.force);
    json_field_bool(&fields, "fused_reads", JSON_OPTIONAL, &request.fuses_reads);
    json_field_count(&fields, "connections", JSON_OPTIONAL, 1, MAX_CONNECTIONS,
                     &request.connections);
    r = http_fields_finish(exchange, &fields);
    if (r == 0)
        r = session_issue_credential(exchange->context, exchange->parameters[0], &request, &reply,
                                     &exchange->problem);
    return r < 0 ? rpc_report_failure(exchange, r) : http_reply(exchange, 200, reply);
}

static int get_export(struct http_exchange *exchange)
{
    const char *id = exchange->parameters[0];
    struct issued_export issued;

    if (!id_is_valid(id, "att"))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID like att_….");
    attachment_export(exchange->context, id, &issued);
    return http_reply(exchange, 200,
                      json_pack("{s:s, s:s, s:s}", "name", issued.name, "tls_identity", id,
                                "tls_key", issued.tls_key));
}

static int post_measurement(struct http_exchange *exchange)
{
    const struct change at_once = {.problem = &exchange->problem};
    struct pool *pool = pools_find(exchange->context, exchange->parameters[0]);
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct qos_capacity capacity;

    if (!pool)
        return http_fail(exchange, 404, "not_found", "There is no such pool.");
    int r = object_lock_acquire(&lock, exchange->context, MEASURE_VOLUME_ID, &at_once);
    if (r == 0)
        r = pool_measure(pool, &capacity);
    if (r < 0)
        return rpc_report_failure(exchange, r);
    return http_reply(exchange, 200, qos_capacity_to_json(&capacity));
}

/* Runs a one-off action on an object. An action does not change the desired state, so it has no
 * generation. */
static int act_on(struct http_exchange *exchange, int (*act)(struct node *, const struct change *))
{
    const struct change request = {exchange->parameters[0],
                                   .deadline_ms = monotonic_ms() + OBJECT_LOCK_TIMEOUT_MS,
                                   .problem = &exchange->problem};
    AUTO(object_lock_release) struct object_lock lock = {0};

    if (!id_is_valid(request.id, NULL))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID.");
    int r = object_lock_acquire(&lock, exchange->context, request.id, &request);
    if (r == 0)
        r = act(exchange->context, &request);
    return r < 0 ? rpc_report_failure(exchange, r) : http_reply(exchange, 200, json_object());
}

static int delete_failure(struct http_exchange *exchange)
{
    return act_on(exchange, failure_clear);
}

static int delete_copy(struct http_exchange *exchange)
{
    return act_on(exchange, volume_drop_copies);
}

int rpc_handle(struct http_exchange *exchange)
{
    static const struct {
        const char *method, *pattern;
        http_handler *handle;
    } routes[] = {
        {"GET", "/v1/node", rpc_get_node},
        {"POST", "/v1/heartbeat", rpc_post_heartbeat},
        {"PUT", "/v1/membership", rpc_put_membership},
        {"GET", "/v1/parcels/{id}", rpc_get_chunk},
        {"PUT", "/v1/parcels/{id}", rpc_put_chunk},
        {"GET", "/v1/parcels/{id}/size", rpc_get_data_size},
        {"GET", "/v1/parcels/{id}/room", rpc_get_room},
        {"GET", "/v1/tenants/{id}/usage", rpc_get_tenant_usage},
        {"GET", "/v1/volumes/{id}/usage", rpc_get_volume_usage},
        {"GET", "/v1/activity", rpc_get_activity},
        {"POST", "/v1/metering", rpc_post_metering},
        {"POST", "/v1/pools/{name}/measurement", post_measurement},
        {"POST", "/v1/sessions/{id}/credential", post_credential},
        {"GET", "/v1/attachments/{id}/export", get_export},
        {"GET", "/v1/backup", rpc_get_backup},
        {"POST", "/v1/restores", rpc_post_restore},
        {"GET", "/v1/objects", rpc_get_objects},
        {"GET", "/v1/pools/{name}/files", rpc_get_files},
        {"DELETE", "/v1/volumes/{id}/failure", delete_failure},
        {"DELETE", "/v1/copies/{id}", delete_copy},
    };

    for (size_t i = 0; i < ARRAY_COUNT(routes); i++) {
        if (http_route_matches(exchange, routes[i].method, routes[i].pattern))
            return routes[i].handle(exchange);
    }
    return rpc_put(exchange);
}
