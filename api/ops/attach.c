#include "api/ops/attach.h"

#include <string.h>
#include <time.h>

#include "api/catalog/outbox.h"
#include "api/core/node_shares.h"
#include "api/core/push.h"
#include "api/core/settings.h"
#include "api/core/warnings.h"
#include "api/rest/attachments.h"
#include "api/rest/hosts.h"
#include "api/rest/sessions.h"
#include "api/rest/tenants.h"
#include "api/rest/volumes.h"

enum {
    ATTACHMENTS_PER_VOLUME_MAX = 256,
};

enum mode {
    MODE_RO,
    MODE_RW,
    MODE_MIGRATION,
};
static const char *const mode_names[] = {"ro", "rw", "migration", NULL};

struct attach_spec {
    const char *host, *name; /* it has one of the two */
    const struct protocol *protocol;
    unsigned mode;
    bool dedicated, chooses_session, fused_reads;
};

static void read_holder(struct json_fields *fields, struct attach_spec *spec)
{
    enum json_presence presence = spec->protocol->needs_host ? JSON_REQUIRED : JSON_OPTIONAL;
    const char *text = json_optional_text(fields->object, "host");

    if (text && id_is_valid(text, "hst"))
        json_field_id(fields, "host", presence, "hst", &spec->host);
    else
        read_name(fields, "host", presence, &spec->host);
    read_name(fields, "name", JSON_OPTIONAL, &spec->name);
    if (spec->host && spec->name)
        json_field_refuse(fields, "name", "is only for an attachment without a 'host'");
    if (!spec->host && !spec->name)
        spec->name = mode_names[spec->mode];
}

static int read_spec(struct request *request, struct attach_spec *spec)
{
    const char *protocol = rnbd_protocol.name;
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_string(&fields, "protocol", JSON_OPTIONAL, NAME_MAX_BYTES, &protocol);
    spec->protocol = protocol_named(protocol);
    if (!spec->protocol)
        return refuse(
            request, 400, "not_supported",
            "The field 'protocol' is '%s', and this server supports 'rnbd', 'nvme-rdma' and 'nbd'.",
            protocol);
    json_field_bool(&fields, "fused_reads", JSON_OPTIONAL, &spec->fused_reads);
    if (spec->fused_reads && spec->protocol != &rnbd_protocol)
        json_field_refuse(&fields, "fused_reads", "is only for the protocol 'rnbd'");
    json_field_choice(&fields, "mode", JSON_OPTIONAL, mode_names, &spec->mode);
    read_holder(&fields, spec);
    json_field_bool(&fields, "dedicated", JSON_OPTIONAL, &spec->dedicated);
    spec->chooses_session = json_is_boolean(json_object_get(fields.object, "dedicated"));
    spec->dedicated |= !spec->protocol->shares_sessions;
    return http_fields_finish(request->http, &fields);
}

/* Finds the attachment that an earlier request for the same thing made, or returns -ENOENT. */
static int find_repeat(struct request *request, const struct attach_spec *spec,
                       struct attachment *attachment)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        request->db, &row,
        "SELECT a.id, a.session_id, a.state, a.mode, s.dedicated, a.protocol, " ATTACHMENT_HOLDER
        " FROM attachments a JOIN sessions s ON s.id = a.session_id"
        " LEFT JOIN hosts h ON h.id = a.host_id"
        " WHERE a.volume_id = $1 AND (a.host_id = $2 OR a.name = $3)",
        SQL_TEXT(request->volume_id), SQL_TEXT(request_named_host(request)), SQL_TEXT(spec->name));

    if (r < 0)
        return r;
    const char *mode = sql_text(row, 3), *protocol = sql_text(row, 5), *holder = sql_text(row, 6);
    bool dedicated = sql_bool(row, 4);
    if (strcmp(sql_text(row, 2), "detaching") == 0)
        return refuse(request, 409, "operation_in_progress",
                      "The volume is being detached from %s. Repeat the request later.", holder);
    if (strcmp(mode, mode_names[spec->mode]) != 0 ||
        (spec->chooses_session && dedicated != spec->dedicated) ||
        strcmp(protocol, spec->protocol->name) != 0)
        return refuse(
            request, 409, "attachment_differs",
            "The volume is in use by %s with 'protocol' %s, 'mode' %s and 'dedicated' %s. "
            "Detach it to change them.",
            holder, protocol, mode, dedicated ? "true" : "false");
    sql_copy_text(row, 0, attachment->id, ID_SIZE);
    sql_copy_text(row, 1, attachment->session_id, ID_SIZE);
    return 0;
}

/* A writer counts in every state: its row stays until the node has confirmed the fence. */
static int check_writers(struct request *request, enum mode mode)
{
    AUTO(sql_finish) struct sql_row *row = NULL;

    if (mode == MODE_RO)
        return 0;
    int r = sql_get(request->db, &row,
                    "SELECT count(*), min(" ATTACHMENT_HOLDER "), max(" ATTACHMENT_HOLDER ")"
                    " FROM attachments a LEFT JOIN hosts h ON h.id = a.host_id"
                    " WHERE a.volume_id = $1 AND a.mode <> 'ro'",
                    SQL_TEXT(request->volume_id));
    if (r < 0)
        return r;
    int writers = sql_int(row, 0);
    if (writers >= 2)
        return refuse(request, 409, "writer_conflict",
                      "The volume is being written by %s and %s. Detach one first.",
                      sql_text(row, 1), sql_text(row, 2));
    if (writers == 1 && mode == MODE_RW)
        return refuse(request, 409, "writer_conflict",
                      "The volume is being written by %s. Detach that first, or use the "
                      "mode 'ro' or 'migration'.",
                      sql_text(row, 1));
    return 0;
}

static int check_count(struct request *request)
{
    uint64_t count;
    int r =
        sql_get_count(request->db, &count, "SELECT count(*) FROM attachments WHERE volume_id = $1",
                      SQL_TEXT(request->volume_id));

    if (r == 0 && count >= ATTACHMENTS_PER_VOLUME_MAX)
        return refuse(request, 409, "limit_reached",
                      "The volume has reached its limit of %d attachments.",
                      ATTACHMENTS_PER_VOLUME_MAX);
    return r;
}

/* A client shares its request slots across a session, so a throttled volume would stall the rest,
 * and a busy one would take the slots that a reservation needs. */
static int choose_dedicated(struct request *request, const struct attach_spec *spec,
                            bool *dedicated)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct qos qos;

    *dedicated = spec->dedicated;
    if (spec->chooses_session || spec->dedicated)
        return 0;
    int r = sql_get(request->db, &row, "SELECT" VOLUME_SETTINGS "FROM volumes v WHERE id = $1",
                    SQL_TEXT(request->volume_id));
    if (r == 0)
        r = settings_resolve(row, 0, &qos);
    if (r < 0)
        return r;
    *dedicated = qos_has_limit(&qos) || qos_has_reservation(&qos);
    return 0;
}

/* Without reflinks, a copy reads the volume itself. */
static int check_readers(struct request *request, enum mode mode)
{
    int r = mode == MODE_RO
                ? 0
                : catalog_has_row(request->db,
                                  "SELECT 1 FROM volumes v JOIN pools p ON p.node_id = v.node_id"
                                  " AND p.name = v.pool WHERE v.id = $1 AND NOT has_reflinks",
                                  SQL_TEXT(request->volume_id));

    return r > 0 ? volumes_require_unread(request, request->volume_id, "attached for writing") : r;
}

static int add_attachment(struct request *request, const struct attach_spec *spec,
                          struct attachment *attachment)
{
    uint64_t device_id;
    bool dedicated = false;
    int r = check_writers(request, spec->mode);

    if (r == 0)
        r = check_readers(request, spec->mode);
    if (r == 0)
        r = tenants_require_staying(request);
    if (r == 0)
        r = check_count(request);
    if (r == 0)
        r = choose_dedicated(request, spec, &dedicated);
    if (r == 0 && spec->host)
        r = sql_get_count(request->db, &attachment->host_cpus,
                          "SELECT cpus FROM hosts WHERE id = $1", SQL_TEXT(request->host_id));
    if (r == 0)
        r = sessions_join(request, attachment, dedicated, &device_id);
    if (r < 0)
        return r;
    id_generate(attachment->id, "att");
    ownership_take(&request->ownership, attachment->id);
    r = sql_run(
        request->db,
        "INSERT INTO attachments (id, volume_id, host_id, session_id, device_id, protocol,"
        " mode, created_at, name, state) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'attaching')",
        SQL_TEXT(attachment->id), SQL_TEXT(request->volume_id),
        SQL_TEXT(request_named_host(request)), SQL_TEXT(attachment->session_id), SQL_INT(device_id),
        SQL_TEXT(spec->protocol->name), SQL_TEXT(mode_names[spec->mode]), SQL_INT(time(NULL)),
        SQL_TEXT(spec->name));
    return r < 0 ? r : change_record(request->db, attachment->node_id, attachment->id);
}

/* The attachment goes last, so that nothing can fail once it has taken effect. */
static int complete(struct request *request, const struct attachment *attachment)
{
    json_auto_t *secret = NULL;
    bool is_new = attachment->is_new;

    if (request->is_cluster && is_new)
        shares_settle(&request->visit, request->tenant_id);
    int r = push_object(&request->visit, attachment->session_id);

    if (r == 0)
        r = attachment->protocol->fetch_secret(request, attachment, &secret);
    if (r == 0)
        r = push_object(&request->visit, attachment->id);
    if (r < 0 && is_new)
        push_undo(&request->visit, attachment->id);
    if (r < 0)
        return r;
    r = attachments_reply_with_access(request, is_new ? 201 : 200, attachment, secret);
    if (r == -ENOENT)
        return refuse(request, 409, "operation_in_progress",
                      "The volume was detached while it was being attached. Repeat the request.");
    bool is_dedicated = json_is_true(json_object_get(request->http->reply, "dedicated"));
    if (r == 0 && attachment->protocol == &nvme_rdma_protocol)
        r = nvme_wait_check_attach(request, request->volume_id, is_dedicated);
    if (r < 0 || is_dedicated)
        return r;
    return settings_warn_of_sharing(request, request->volume_id);
}

int attach(struct request *request)
{
    struct attach_spec spec = {.mode = MODE_RW};
    struct stored volume = {0};
    int r = read_spec(request, &spec);
    struct attachment attachment = {.protocol = spec.protocol, .fused_reads = spec.fused_reads};

    if (r == 0 && spec.host)
        r = hosts_find_for_attach(request, spec.host);
    if (r == 0)
        r = volumes_load_available(request, request->volume_id, "attached", &volume);
    memcpy(attachment.node_id, volume.node_id, ID_SIZE);
    if (r == 0)
        r = attachments_require_listener(request, &attachment);
    if (r < 0)
        return r;
    r = find_repeat(request, &spec, &attachment);
    attachment.is_new = r == -ENOENT;
    if (attachment.is_new)
        r = volumes_require_unfailed(request, request->volume_id);
    if (attachment.is_new && r == 0)
        r = add_attachment(request, &spec, &attachment);
    if (r == 0)
        r = request_commit(request);
    return r < 0 ? r : complete(request, &attachment);
}
