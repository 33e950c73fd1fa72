#include "blockd/control/rpc/decode_changes.h"

#include <string.h>
#include <sys/param.h>

#include "blockd/control/rpc/errors.h"
#include "blockd/control/rpc/heartbeat.h"
#include "blockd/control/rpc/log_subject.h"
#include "blockd/control/state/change.h"
#include "blockd/control/state/qos_settings.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/tenants.h"
#include "blockd/control/volumes/attachments.h"
#include "blockd/control/volumes/handover.h"
#include "blockd/control/volumes/put.h"
#include "blockd/control/volumes/removal.h"
#include "quota/limits_json.h"
#include "quota/qos_json.h"

enum {
    SECTOR_BYTES = 512,
    VOLUME_SIZE_UNIT = 4096,
    NAME_MAX_BYTES = 128,
    WAIT_TIMEOUT_MS = 20000,
    NO_WAIT_TIMEOUT_MS = 200,
};

/* A PUT that is being read and applied. */
struct put_request {
    struct http_exchange *exchange;
    struct node *node;
    struct json_fields fields;
    struct change change;
    enum json_presence spec; /* whether the object's own fields are required; not in a tombstone */
    struct object_lock lock;
    unsigned percent; /* the progress of a running copy */
    uint64_t term;
    const json_t *about;
    json_t *demand; /* for the reply, if the object is a tenant that has a share */
};

static int begin(struct put_request *request)
{
    int r = http_fields_finish(request->exchange, &request->fields);

    return r < 0 ? r : change_begin(request->node, &request->change, &request->lock);
}

/* When the database's disk is full, its reserve is kept for changes that revoke access, so new
 * objects are refused. An object that comes from another node is the exception, because it cannot
 * be fenced until this node has accepted it. */
static int require_room(struct put_request *request)
{
    const struct change *change = &request->change;
    uint64_t found;

    if (change->deleted || change->may_return || !node_database_is_full(request->node))
        return 0;
    NODE_LOCKED(request->node);
    int r = sql_get_count(request->node->db, &found, "SELECT 1 FROM changes WHERE id = $1",
                          SQL_TEXT(change->id));
    return r == -ENOENT ? -ENOSPC : r;
}

static void read_qos(struct put_request *request, struct qos_spec *spec)
{
    qos_read(&request->fields, "qos", &spec->own);
    json_field_id(&request->fields, "policy", JSON_OPTIONAL, "qos", &spec->policy_id);
}

static int apply_tenant(struct put_request *request)
{
    struct tenant_spec spec = {.limits = quota_unlimited()};

    quota_read(&request->fields, "quota", &spec.limits);
    read_qos(request, &spec.qos);
    spec.share = json_field_object(&request->fields, "share").object;
    int r = begin(request);
    if (r < 0 || request->change.deleted)
        return r ?: tenant_delete(request->node, &request->change);
    r = tenant_put(request->node, &request->change, &spec);
    if (r < 0 || !spec.share)
        return r;
    NODE_LOCKED(request->node);
    request->demand = demand_describe_locked(tenant_get_locked(request->node, request->change.id));
    return request->demand ? 0 : -ENOMEM;
}

static int apply_policy(struct put_request *request)
{
    struct qos qos = {0};

    qos_read(&request->fields, "qos", &qos);
    int r = begin(request);
    return r < 0 ? r : policy_put(request->node, &request->change, &qos);
}

/* Pools come from the node's options, so there is nothing for a tombstone to delete. */
static int apply_pool(struct put_request *request)
{
    struct qos_capacity capacity = {0};
    const char *name = NULL;
    bool abandons = false;

    json_field_string(&request->fields, "name", JSON_REQUIRED, NAME_MAX_BYTES, &name);
    qos_read_capacity(&request->fields, "capacity", &capacity);
    json_field_bool(&request->fields, "abandon", JSON_OPTIONAL, &abandons);
    int r = begin(request);
    if (r == 0 && abandons)
        r = pool_abandon(request->node, name);
    return r < 0 ? r : pool_put(request->node, &request->change, name, &capacity);
}

static void read_source(struct put_request *request, struct volume_spec *spec)
{
    json_field_string(&request->fields, "source", JSON_OPTIONAL, ID_SIZE, &spec->source_id);
    if (spec->source_id && !id_is_valid(spec->source_id, "vol") &&
        !id_is_valid(spec->source_id, "snp"))
        json_field_refuse(&request->fields, "source", "must be the ID of a volume or a snapshot");
    json_field_count(&request->fields, "revision", JSON_OPTIONAL, 0, INT64_MAX, &spec->revision);
}

static void read_placement(struct put_request *request, struct volume_spec *spec)
{
    struct json_fields *fields = &request->fields;

    spec->term = request->term;
    json_field_id(fields, "move", JSON_OPTIONAL, "mov", &spec->move_id);
    json_field_string(fields, "previous_pool", JSON_OPTIONAL, NAME_MAX_BYTES, &spec->previous_pool);
    json_field_count(fields, "block_bytes", JSON_OPTIONAL, SECTOR_BYTES, VOLUME_SIZE_UNIT,
                     &spec->block_bytes);
    if (!powerof2(spec->block_bytes))
        json_field_refuse(fields, "block_bytes", "must be a power of two");
}

static void read_contents(struct put_request *request, struct volume_spec *spec)
{
    json_field_bool(&request->fields, "has_data", JSON_OPTIONAL, &spec->has_data);
    json_field_bool(&request->fields, "failed", JSON_OPTIONAL, &spec->has_failed);
    json_field_bool(&request->fields, "lost", JSON_OPTIONAL, &spec->is_lost);
    spec->confirmed_bytes = spec->size_bytes;
    json_field_count(&request->fields, "confirmed_bytes", JSON_OPTIONAL, 1, spec->size_bytes,
                     &spec->confirmed_bytes);
}

static int put_within_share(struct put_request *request, const struct volume_spec *spec)
{
    const struct change *change = &request->change;
    int r = holdings_admit_growth(request->node, change->id, spec->size_bytes, change->problem)
                ?: volume_put(request->node, change, spec, &request->percent);

    holdings_recount(request->node, change->id);
    return r;
}

static int apply_volume(struct put_request *request)
{
    struct volume_spec spec = {.tenant_id =
                                   json_string_value(json_object_get(request->about, "tenant_id"))};

    read_qos(request, &spec.qos);
    read_source(request, &spec);
    read_placement(request, &spec);
    json_field_string(&request->fields, "pool", request->spec, NAME_MAX_BYTES, &spec.pool);
    json_field_bool(&request->fields, "thick", JSON_OPTIONAL, &spec.thick);
    json_field_count(&request->fields, "size_bytes", request->spec, 1, INT64_MAX, &spec.size_bytes);
    if (spec.size_bytes % VOLUME_SIZE_UNIT)
        json_field_refuse(&request->fields, "size_bytes", "must be a multiple of %d",
                          VOLUME_SIZE_UNIT);
    read_contents(request, &spec);
    int r = begin(request) ?: require_room(request);
    if (r < 0)
        return r;
    if (request->change.has_moved)
        return volume_hand_over(request->node, &request->change);
    return request->change.deleted ? volume_delete(request->node, &request->change, request->term)
                                   : put_within_share(request, &spec);
}

static int apply_session(struct put_request *request)
{
    struct session_spec spec = {0};
    unsigned medium = NVME_OVER_RDMA;

    json_field_id(&request->fields, "tenant", request->spec, "ten", &spec.tenant_id);
    json_field_id(&request->fields, "nvme_host", JSON_OPTIONAL, "hst", &spec.nvme_host_id);
    nvme_access_read(&request->fields, &spec.nvme_access);
    if (spec.nvme_access.address_count && !spec.nvme_host_id)
        json_field_refuse(&request->fields, "nvme_access", "needs 'nvme_host'");
    json_field_choice(&request->fields, "nvme_transport", JSON_OPTIONAL, LIST("rdma", "tcp"),
                      &medium);
    if (medium != NVME_OVER_RDMA && !spec.nvme_host_id)
        json_field_refuse(&request->fields, "nvme_transport", "needs 'nvme_host'");
    spec.nvme_medium = medium;
    int r = begin(request);
    if (r < 0)
        return r;
    if (request->change.has_moved)
        return session_hand_over(request->node, &request->change);
    return request->change.deleted ? session_delete(request->node, &request->change)
                                   : session_put(request->node, &request->change, &spec);
}

static int apply_attachment(struct put_request *request)
{
    struct attachment_spec spec = {0};
    uint64_t device_id = 0;
    unsigned mode = 0;

    json_field_id(&request->fields, "session", request->spec, "ses", &spec.session_id);
    json_field_id(&request->fields, "volume", request->spec, "vol", &spec.volume_id);
    json_field_count(&request->fields, "device_id", request->spec, 1, UINT32_MAX, &device_id);
    json_field_choice(&request->fields, "mode", request->spec, access_mode_names, &mode);
    json_field_bool(&request->fields, "confirmed", JSON_OPTIONAL, &spec.is_confirmed);
    spec.device_id = device_id;
    spec.mode = mode;
    int r = begin(request) ?: require_room(request);
    if (r < 0)
        return r;
    return request->change.deleted ? attachment_delete(request->node, &request->change)
                                   : attachment_put(request->node, &request->change, &spec);
}

static void read_envelope(struct put_request *request)
{
    struct json_fields *fields = &request->fields;
    struct change *change = &request->change;
    bool wait = true;

    json_field_id(fields, "epoch", JSON_REQUIRED, "epo", &change->epoch);
    json_field_count(fields, "restores", JSON_OPTIONAL, 0, INT64_MAX, &change->restores);
    json_field_count(fields, "generation", JSON_REQUIRED, 1, INT64_MAX, &change->generation);
    json_field_count(fields, "horizon", JSON_REQUIRED, 0, change->generation, &change->horizon);
    json_field_bool(fields, "deleted", JSON_OPTIONAL, &change->deleted);
    json_field_bool(fields, "moved", JSON_OPTIONAL, &change->has_moved);
    if (change->has_moved && !change->deleted)
        json_field_refuse(fields, "moved", "is only for a tombstone");
    json_field_bool(fields, "wait", JSON_OPTIONAL, &wait);
    change->deadline_ms = monotonic_ms() + (wait ? WAIT_TIMEOUT_MS : NO_WAIT_TIMEOUT_MS);
    change->may_wait = wait;
    request->spec = change->deleted ? JSON_OPTIONAL : JSON_REQUIRED;
}

/* Serializes the fields that have not been read yet. */
static char *dump_rest(const struct json_fields *fields)
{
    json_auto_t *rest = json_copy(fields->object);

    for (size_t i = 0; i < fields->known_count; i++)
        json_object_del(rest, fields->known[i]);
    return json_dumps(rest, JSON_COMPACT);
}

static int handle_put(struct http_exchange *exchange, const char *kind,
                      int (*apply)(struct put_request *))
{
    const char *id = exchange->parameters[0];
    struct put_request request = {exchange, exchange->context,
                                  .change = {id, .problem = &exchange->problem}};

    if (!id_is_valid(id, kind))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID like %s_….", kind);
    int r = http_fields(exchange, &request.fields);
    if (r < 0)
        return r;
    read_envelope(&request);
    AUTO(free_text) char *message = dump_rest(&request.fields);
    request.change.message = message;
    request.about = json_field_object(&request.fields, "about").object;
    json_field_count(&request.fields, "term", JSON_OPTIONAL, 0, INT64_MAX, &request.term);
    request.change.may_return = request.term > 0;

    const struct log_subject subject = rpc_log_subject(exchange);
    r = message ? apply(&request) : -ENOMEM;
    object_lock_release(&request.lock);
    if (r == -EINPROGRESS)
        return http_reply(exchange, 202, json_pack("{si}", "percent", request.percent));
    if (r < 0)
        return rpc_report_failure_about(exchange, subject.text, r);
    /* Shares change constantly, so they are logged only for debugging. */
    log_about(subject.text, request.demand ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "%s %s",
              request.change.deleted ? "removed" : "stored", id);
    return http_reply(exchange, 200, json_pack("{so*}", "demand", request.demand));
}

int rpc_put(struct http_exchange *exchange)
{
    static const struct {
        const char *pattern, *kind;
        int (*apply)(struct put_request *request);
    } collections[] = {
        {"/v1/volumes/{id}", "vol", apply_volume},
        {"/v1/sessions/{id}", "ses", apply_session},
        {"/v1/attachments/{id}", "att", apply_attachment},
        {"/v1/tenants/{id}", "ten", apply_tenant},
        {"/v1/policies/{id}", "qos", apply_policy},
        {"/v1/pools/{id}", "pol", apply_pool},
        {"/v1/snapshots/{id}", "snp", apply_volume},
        {"/v1/moves/{id}", "mov", apply_volume},
    };

    for (size_t i = 0; i < ARRAY_COUNT(collections); i++) {
        if (http_route_matches(exchange, "PUT", collections[i].pattern))
            return handle_put(exchange, collections[i].kind, collections[i].apply);
    }
    return http_fail_unrouted(exchange);
}
