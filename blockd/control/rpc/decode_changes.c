#include "blockd/control/rpc/decode_changes.h"

#include <string.h>
#include <sys/param.h>

#include "blockd/control/rpc/errors.h"
#include "blockd/control/rpc/heartbeat.h"
#include "blockd/control/state/change.h"
#include "blockd/control/state/qos_settings.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/tenants.h"
#include "blockd/control/volumes/attachments.h"
#include "blockd/control/volumes/handover.h"
#include "blockd/control/volumes/put.h"
#include "blockd/control/volumes/removal.h"
#include "common/log.h"
#include "quota/limits_json.h"
#include "quota/qos_json.h"

enum {
    SECTOR_BYTES = 512,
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
    unsigned percent; /* of a copy that goes on */
    uint64_t term;
    json_t *demand; /* of a tenant that has a share */
};

static int begin(struct put *put)
{
    int r = http_fields_finish(put->exchange, &put->fields);

    return r < 0 ? r : change_begin(put->node, &put->change, &put->claim);
}

/* The database's reserve is for what takes access away, so nothing new may use it up. Only what
 * comes from another node has to be taken before it can be fenced. */
static int require_room(struct put *put)
{
    const struct change *change = &put->change;
    uint64_t found;

    if (change->deleted || change->may_return || !node_database_is_full(put->node))
        return 0;
    NODE_LOCKED(put->node);
    int r = sql_get_count(put->node->db, &found, "SELECT 1 FROM changes WHERE id = $1",
                          SQL_TEXT(change->id));
    return r == -ENOENT ? -ENOSPC : r;
}

static void read_qos(struct put *put, struct qos_spec *spec)
{
    qos_read(&put->fields, "qos", &spec->own);
    json_field_id(&put->fields, "policy", JSON_OPTIONAL, "qos", &spec->policy_id);
}

static int put_tenant(struct put *put)
{
    struct tenant_spec spec = {.limits = quota_unlimited()};

    quota_read(&put->fields, "quota", &spec.limits);
    read_qos(put, &spec.qos);
    spec.share = json_field_object(&put->fields, "share").object;
    int r = begin(put);
    if (r < 0 || put->change.deleted)
        return r ?: tenant_delete(put->node, &put->change);
    r = tenant_put(put->node, &put->change, &spec);
    if (r < 0 || !spec.share)
        return r;
    NODE_LOCKED(put->node);
    put->demand = demand_describe_locked(tenant_get_locked(put->node, put->change.id));
    return put->demand ? 0 : -ENOMEM;
}

static int put_policy(struct put *put)
{
    struct qos qos = {0};

    qos_read(&put->fields, "qos", &qos);
    int r = begin(put);
    return r < 0 ? r : policy_put(put->node, &put->change, &qos);
}

/* Pools come from the node's options, so there is nothing for a tombstone to delete. */
static int put_pool(struct put *put)
{
    struct qos_capacity capacity = {0};
    const char *name = NULL;
    bool abandons = false;

    json_field_string(&put->fields, "name", JSON_REQUIRED, NAME_MAX_BYTES, &name);
    qos_read_capacity(&put->fields, "capacity", &capacity);
    json_field_bool(&put->fields, "abandon", JSON_OPTIONAL, &abandons);
    int r = begin(put);
    if (r == 0 && abandons)
        r = pool_abandon(put->node, name);
    return r < 0 ? r : pool_put(put->node, &put->change, name, &capacity);
}

static void read_source(struct put *put, struct volume_spec *spec)
{
    json_field_string(&put->fields, "source", JSON_OPTIONAL, ID_SIZE, &spec->source_id);
    if (spec->source_id && !id_is_valid(spec->source_id, "vol") &&
        !id_is_valid(spec->source_id, "snp"))
        json_field_refuse(&put->fields, "source", "must be the ID of a volume or a snapshot");
    json_field_count(&put->fields, "revision", JSON_OPTIONAL, 0, INT64_MAX, &spec->revision);
}

static void read_arrival(struct put *put, struct volume_spec *spec)
{
    struct json_fields *fields = &put->fields;

    spec->term = put->term;
    json_field_id(fields, "move", JSON_OPTIONAL, "mov", &spec->move_id);
    json_field_string(fields, "previous_pool", JSON_OPTIONAL, NAME_MAX_BYTES, &spec->previous_pool);
    json_field_count(fields, "block_bytes", JSON_OPTIONAL, SECTOR_BYTES, VOLUME_SIZE_UNIT,
                     &spec->block_bytes);
    if (!powerof2(spec->block_bytes))
        json_field_refuse(fields, "block_bytes", "must be a power of two");
}

static void read_contents(struct put *put, struct volume_spec *spec)
{
    json_field_bool(&put->fields, "has_data", JSON_OPTIONAL, &spec->has_data);
    json_field_bool(&put->fields, "failed", JSON_OPTIONAL, &spec->has_failed);
    json_field_bool(&put->fields, "lost", JSON_OPTIONAL, &spec->is_lost);
    spec->confirmed_bytes = spec->size_bytes;
    json_field_count(&put->fields, "confirmed_bytes", JSON_OPTIONAL, 1, spec->size_bytes,
                     &spec->confirmed_bytes);
}

static int put_volume(struct put *put)
{
    struct volume_spec spec = {0};

    read_qos(put, &spec.qos);
    read_source(put, &spec);
    read_arrival(put, &spec);
    json_field_string(&put->fields, "pool", put->spec, NAME_MAX_BYTES, &spec.pool);
    json_field_bool(&put->fields, "thick", JSON_OPTIONAL, &spec.thick);
    json_field_count(&put->fields, "size_bytes", put->spec, 1, INT64_MAX, &spec.size_bytes);
    if (spec.size_bytes % VOLUME_SIZE_UNIT)
        json_field_refuse(&put->fields, "size_bytes", "must be a multiple of %d", VOLUME_SIZE_UNIT);
    read_contents(put, &spec);
    int r = begin(put) ?: require_room(put);
    if (r < 0)
        return r;
    if (put->change.has_moved)
        return volume_hand_over(put->node, &put->change);
    return put->change.deleted ? volume_delete(put->node, &put->change, put->term)
                               : volume_put(put->node, &put->change, &spec, &put->percent);
}

static int put_session(struct put *put)
{
    struct session_spec spec = {0};

    json_field_id(&put->fields, "tenant", put->spec, "ten", &spec.tenant_id);
    json_field_id(&put->fields, "nvme_host", JSON_OPTIONAL, "hst", &spec.nvme_host_id);
    nvme_access_read(&put->fields, &spec.nvme_access);
    if (spec.nvme_access.address_count && !spec.nvme_host_id)
        json_field_refuse(&put->fields, "nvme_access", "needs 'nvme_host'");
    int r = begin(put);
    if (r < 0)
        return r;
    if (put->change.has_moved)
        return session_hand_over(put->node, &put->change);
    return put->change.deleted ? session_delete(put->node, &put->change)
                               : session_put(put->node, &put->change, &spec);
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
    int r = begin(put) ?: require_room(put);
    if (r < 0)
        return r;
    return put->change.deleted ? attachment_delete(put->node, &put->change)
                               : attachment_put(put->node, &put->change, &spec);
}

static void read_envelope(struct put *put)
{
    struct json_fields *fields = &put->fields;
    struct change *change = &put->change;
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
    change->deadline_ms = monotonic_ms() + (wait ? PATIENT_MS : IMPATIENT_MS);
    change->may_wait = wait;
    put->spec = change->deleted ? JSON_OPTIONAL : JSON_REQUIRED;
}

/* All but the fields that have been read so far. */
static char *dump_rest(const struct json_fields *fields)
{
    json_auto_t *rest = json_copy(fields->object);

    for (size_t i = 0; i < fields->known_count; i++)
        json_object_del(rest, fields->known[i]);
    return json_dumps(rest, JSON_COMPACT);
}

static int handle_put(struct http_exchange *exchange, const char *kind, int (*apply)(struct put *))
{
    const char *id = exchange->parameters[0];
    struct put put = {exchange, exchange->context, .change = {id, .problem = &exchange->problem}};

    if (!id_is_valid(id, kind))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID like %s_….", kind);
    int r = http_fields(exchange, &put.fields);
    if (r < 0)
        return r;
    read_envelope(&put);
    AUTO(free_text) char *message = dump_rest(&put.fields);
    put.change.message = message;
    json_field_object(&put.fields, "about");
    json_field_count(&put.fields, "term", JSON_OPTIONAL, 0, INT64_MAX, &put.term);
    put.change.may_return = put.term > 0;

    r = message ? apply(&put) : -ENOMEM;
    claim_release(&put.claim);
    if (r == -EINPROGRESS)
        return http_reply(exchange, 202, json_pack("{si}", "percent", put.percent));
    if (r < 0)
        return control_report_failure(exchange, r);
    /* Shares change all the time. */
    log_message(put.demand ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "%s %s",
                put.change.deleted ? "removed" : "stored", id);
    return http_reply(exchange, 200, json_pack("{so*}", "demand", put.demand));
}

int control_put(struct http_exchange *exchange)
{
    static const struct {
        const char *pattern, *kind;
        int (*apply)(struct put *put);
    } collections[] = {
        {"/v1/volumes/{id}", "vol", put_volume},         {"/v1/sessions/{id}", "ses", put_session},
        {"/v1/attachments/{id}", "att", put_attachment}, {"/v1/tenants/{id}", "ten", put_tenant},
        {"/v1/policies/{id}", "qos", put_policy},        {"/v1/pools/{id}", "pol", put_pool},
        {"/v1/snapshots/{id}", "snp", put_volume},       {"/v1/moves/{id}", "mov", put_volume},
    };

    for (size_t i = 0; i < ARRAY_COUNT(collections); i++) {
        if (http_route_matches(exchange, "PUT", collections[i].pattern))
            return handle_put(exchange, collections[i].kind, collections[i].apply);
    }
    return http_fail_unrouted(exchange);
}
