#include "api/catalog/attachments.h"
#include "api/http/reply.h"
#include "api/ops/attach.h"
#include "api/ops/detach.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"

/* `access` may be NULL. */
static int reply_attachment(struct request *request, unsigned status,
                            const struct attachment *attachment, json_t *access)
{
    int r = reply_record(request, status, &attachment_type, SHOWN, attachment);

    return r == 0 && access && json_object_update(request->http->reply, access) < 0 ? -ENOMEM : r;
}

static int read_protocol(struct request *request, struct json_fields *fields,
                         struct attach_order *order)
{
    const char *name = protocol_names[PROTOCOL_RNBD];
    struct error supported = {""};

    json_field_string(fields, "protocol", JSON_OPTIONAL, NAME_MAX_BYTES, &name);
    int index = choice_find(protocol_names, name);
    order->is_auto = text_equals(name, AUTO_PROTOCOL);
    if (index >= 0)
        order->protocol = index;
    if (index >= 0 || order->is_auto)
        return 0;
    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        error_format(&supported, "%s%s'%s'", supported.text, i ? ", " : "", protocol_names[i]);
    return refuse(&request->op, "not_supported",
                  "The field 'protocol' is '%s', and this server supports %s and '" AUTO_PROTOCOL
                  "'.",
                  name, supported.text);
}

/* Whether the protocol has the trait, or may turn out to have it. */
static bool may_have(const struct attach_order *order, enum protocol_trait trait)
{
    return order->is_auto || protocol_has(order->protocol, trait);
}

static void read_user(struct json_fields *fields, struct attach_order *order)
{
    enum json_presence presence =
        may_have(order, PROTOCOL_NEEDS_HOST) ? JSON_REQUIRED : JSON_OPTIONAL;

    if (kind_of(json_optional_text(fields->object, "host") ?: "") == KIND_HOST)
        json_field_id(fields, "host", presence, kind_prefix(KIND_HOST), &order->host);
    else
        json_field_name(fields, "host", presence, &order->host);
    json_field_name(fields, "name", JSON_OPTIONAL, &order->name);
    if (order->host && order->name)
        json_field_refuse(fields, "name", "is only for an attachment without a 'host'");
    if (!order->host && !order->name)
        order->name = attachment_mode_names[order->mode];
}

static int read_order(struct request *request, struct attach_order *order)
{
    struct json_fields fields;
    int r = request_fields(request, &fields) ?: read_protocol(request, &fields, order);

    if (r < 0)
        return r;
    json_field_bool(&fields, "fused_reads", JSON_OPTIONAL, &order->fused_reads);
    if (order->fused_reads && !may_have(order, PROTOCOL_FUSES_READS))
        json_field_refuse(&fields, "fused_reads", "is only for the protocol 'rnbd'");
    json_field_choice(&fields, "mode", JSON_OPTIONAL, attachment_mode_names, &order->mode);
    read_user(&fields, order);
    json_field_bool(&fields, "dedicated", JSON_OPTIONAL, &order->dedicated);
    order->chooses_session = json_is_boolean(json_object_get(fields.object, "dedicated"));
    return http_fields_finish(request->http, &fields);
}

int create_attachment(struct request *request)
{
    struct op *op = &request->op;
    struct attach_order order = {op->subject.tenant_id, op->subject.volume_id, .mode = MODE_RW};
    struct attachment attachment;
    json_auto_t *access = NULL;
    int r = read_order(request, &order) ?: volume_attach(op, &order, &attachment, &access);

    return r < 0 ? r : reply_attachment(request, created_status(r), &attachment, access);
}

int get_attachment(struct request *request)
{
    struct op *op = &request->op;
    struct attachment attachment;
    json_auto_t *access = NULL;
    int r = attachments_load(op->db, request->item, &attachment);

    if (r == 0 && !(text_equals(attachment.volume_id, op->subject.volume_id) &&
                    request_may_see_host(request, attachment.host_id)))
        r = -ENOENT;
    if (r == 0 && attachment.state == ATTACHMENT_ATTACHED && op->caller.role != ROLE_READER &&
        !op->caller.is_suspended)
        r = attachment_fetch_access(op, &attachment, &access);
    return refuse_if_missing(op, r, "attachment", request->item)
               ?: reply_attachment(request, 200, &attachment, access);
}

int list_attachments(struct request *request)
{
    return reply_page(request, &attachment_list_of_volume, request->op.subject.volume_id);
}

/* An agent takes what the list lacks for detached, so a catalog that may be old gives no list. */
int list_attachments_of_host(struct request *request)
{
    struct op *op = &request->op;

    return node_require_current(&op->calls, freshness_read(op->db))
               ?: reply_page(request, &attachment_list_of_host, op->subject.host_id);
}

int delete_attachment(struct request *request)
{
    struct op *op = &request->op;

    return attachment_detach(op, op->subject.tenant_id, op->subject.volume_id, request->item)
               ?: reply_done(request);
}

int delete_attachments(struct request *request)
{
    struct op *op = &request->op;

    return volume_detach(op, op->subject.volume_id, http_query(request->http, "host"))
               ?: reply_done(request);
}
