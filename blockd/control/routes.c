#include "blockd/control/routes.h"

#include <string.h>

#include "blockd/control/node.h"
#include "common/log.h"

enum {
    VOLUME_SIZE_UNIT = 4096,
    NAME_MAX_BYTES = 128,
    PATIENT_MS = 20000,
    IMPATIENT_MS = 200,
};

/* A PUT that is being read and applied. */
struct put {
    struct http_exchange *exchange;
    struct node *node;
    struct json_fields fields;
    struct change change;
    enum json_presence spec; /* a tombstone needs none of the object's fields */
    struct claim claim;
};

static int begin(struct put *put)
{
    int r = http_fields_finish(put->exchange, &put->fields);

    return r < 0 ? r : change_begin(put->node, &put->change, &put->claim);
}

static int put_volume(struct put *put)
{
    struct volume_spec spec = {0};

    json_field_string(&put->fields, "pool", put->spec, NAME_MAX_BYTES, &spec.pool);
    json_field_count(&put->fields, "size_bytes", put->spec, 1, INT64_MAX, &spec.size_bytes);
    if (spec.size_bytes % VOLUME_SIZE_UNIT)
        json_field_refuse(&put->fields, "size_bytes", "must be a multiple of %d.",
                          VOLUME_SIZE_UNIT);
    int r = begin(put);
    if (r < 0)
        return r;
    return put->change.deleted ? volume_delete(put->node, &put->change)
                               : volume_put(put->node, &put->change, &spec);
}

static int put_session(struct put *put)
{
    const char *tenant_id = NULL;

    json_field_id(&put->fields, "tenant", put->spec, "ten", &tenant_id);
    int r = begin(put);
    if (r < 0)
        return r;
    return put->change.deleted ? session_delete(put->node, &put->change)
                               : session_put(put->node, &put->change, tenant_id);
}

static int put_attachment(struct put *put)
{
    struct attachment_spec spec = {0};
    uint64_t device_id = 0;
    unsigned mode = 0;

    json_field_id(&put->fields, "session", put->spec, "ses", &spec.session_id);
    json_field_id(&put->fields, "volume", put->spec, "vol", &spec.volume_id);
    json_field_count(&put->fields, "device_id", put->spec, 1, UINT32_MAX, &device_id);
    json_field_choice(&put->fields, "mode", put->spec, access_mode_names, &mode);
    spec.device_id = device_id;
    spec.mode = mode;
    int r = begin(put);
    if (r < 0)
        return r;
    return put->change.deleted ? attachment_delete(put->node, &put->change)
                               : attachment_put(put->node, &put->change, &spec);
}

/* Gives a bare errno from the pool or the database its problem document. */
static int report_failure(struct http_exchange *exchange, int status)
{
    if (exchange->problem.status)
        return status;
    log_error("cannot change %s: %s", exchange->parameters[0], strerror(-status));
    if (status == -ENOSPC || status == -EDQUOT)
        return http_fail(exchange, 507, "no_space", "The storage node is out of space.");
    return http_fail(exchange, 500, "store_failed", "The node's storage failed: %s.",
                     strerror(-status));
}

static int handle_put(struct http_exchange *exchange, const char *kind, int (*apply)(struct put *))
{
    struct put put = {
        .exchange = exchange,
        .node = exchange->context,
        .change = {.id = exchange->parameters[0], .problem = &exchange->problem},
    };
    struct change *change = &put.change;
    bool wait = true;

    if (!id_is_valid(change->id, kind))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID like %s_….", kind);
    int r = http_fields(exchange, &put.fields);
    if (r < 0)
        return r;
    json_field_id(&put.fields, "epoch", JSON_REQUIRED, "epo", &change->epoch);
    json_field_count(&put.fields, "generation", JSON_REQUIRED, 1, INT64_MAX, &change->generation);
    json_field_count(&put.fields, "horizon", JSON_REQUIRED, 0, change->generation,
                     &change->horizon);
    json_field_bool(&put.fields, "deleted", JSON_OPTIONAL, &change->deleted);
    json_field_bool(&put.fields, "wait", JSON_OPTIONAL, &wait);
    change->deadline_ms = monotonic_ms() + (wait ? PATIENT_MS : IMPATIENT_MS);
    put.spec = change->deleted ? JSON_OPTIONAL : JSON_REQUIRED;

    r = apply(&put);
    claim_release(&put.claim);
    if (r < 0)
        return report_failure(exchange, r);
    log_info("%s %s", change->deleted ? "removed" : "stored", change->id);
    return http_reply(exchange, 200, json_object());
}

static int post_credential(struct http_exchange *exchange)
{
    struct credential_request request = {0};
    struct issued_credential issued = {0};
    struct json_fields fields;
    int r = http_fields(exchange, &fields);

    if (r < 0)
        return r;
    json_field_count(&fields, "replaces", JSON_OPTIONAL, 1, INT64_MAX, &request.replaces);
    json_field_bool(&fields, "force", JSON_OPTIONAL, &request.force);
    r = http_fields_finish(exchange, &fields);
    if (r == 0)
        r = session_issue_credential(exchange->context, exchange->parameters[0], &request, &issued,
                                     &exchange->problem);
    if (r < 0)
        return report_failure(exchange, r);
    return http_reply(
        exchange, 200,
        json_pack("{s:I, s:s, s:b, s:I, s:i}", "generation", (json_int_t)issued.state.generation,
                  "name", issued.name, "spent", credential_is_spent(&issued.state), "expires_at",
                  (json_int_t)issued.state.expires_at, "live_paths", (int)issued.live_paths));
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

int control_handle(struct http_exchange *exchange)
{
    if (http_route_matches(exchange, "GET", "/v1/node"))
        return control_get_node(exchange);
    if (http_route_matches(exchange, "PUT", "/v1/volumes/{id}"))
        return handle_put(exchange, "vol", put_volume);
    if (http_route_matches(exchange, "PUT", "/v1/sessions/{id}"))
        return handle_put(exchange, "ses", put_session);
    if (http_route_matches(exchange, "PUT", "/v1/attachments/{id}"))
        return handle_put(exchange, "att", put_attachment);
    if (http_route_matches(exchange, "POST", "/v1/sessions/{id}/credential"))
        return post_credential(exchange);
    if (http_route_matches(exchange, "GET", "/v1/attachments/{id}/export"))
        return get_export(exchange);
    return http_fail_unrouted(exchange);
}
