/* Volumes and snapshots. */
#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/volumes.h"
#include "api/core/volume_rules.h"
#include "api/http/reply.h"
#include "api/ops/moves.h"
#include "api/ops/nodes.h"
#include "api/ops/volume_change.h"
#include "api/ops/volume_create.h"
#include "api/ops/volume_delete.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"

enum {
    ATTACHMENTS_PER_PAGE_MAX = 2000
};

static const char *id_in_path(const struct request *request)
{
    return text_if_any(request->op.subject.snapshot_id) ?: request->op.subject.volume_id;
}

static const char *name_at(const json_t *volumes, size_t index)
{
    return json_optional_text(json_array_get(volumes, index), "name");
}

static json_t *summarise(const struct attachment *attachment)
{
    return json_pack("{ss ss? ss? ss ss}", "id", attachment->id, "host",
                     text_if_any(attachment->host), "name", text_if_any(attachment->name), "mode",
                     attachment_mode_names[attachment->mode], "state",
                     attachment_state_names[attachment->state]);
}

/* Takes an array of the tenant's volumes in the order of their names, and one query for all of
 * them. */
static int add_attachments(struct request *request, const json_t *volumes)
{
    AUTO(records_done) struct records attachments = {0};
    json_auto_t *by_volume = json_object();
    struct attachment attachment;
    json_t *volume;
    size_t index;

    json_array_foreach (volumes, index, volume) {
        if (json_object_set_new(volume, "attachments", json_array()) < 0 ||
            json_object_set(by_volume, json_optional_text(volume, "id"),
                            json_object_get(volume, "attachments")) < 0)
            return -ENOMEM;
    }
    if (index == 0)
        return 0;
    int r =
        attachments_select_of_names(request->op.db, request->op.subject.tenant_id,
                                    name_at(volumes, 0), name_at(volumes, index - 1), &attachments);
    while (r >= 0 && (r = records_next(&attachments, &attachment)) > 0) {
        json_t *summaries = json_object_get(by_volume, attachment.volume_id);

        if (summaries && json_array_append_new(summaries, summarise(&attachment)) < 0)
            return -ENOMEM;
    }
    return r;
}

/* Refuses if it has been deleted meanwhile. */
static int reply_volume(struct request *request, unsigned status, const char *id)
{
    struct volume volume;
    int r = volumes_load(request->op.db, id, &volume);

    if (r < 0 || !*volume.name)
        return refuse_if_missing(&request->op, r ?: -ENOENT,
                                 kind_of(id) == KIND_SNAPSHOT ? "snapshot" : "volume", id);
    r = reply_record(request, status, &volume_type, volume_view(id), &volume);
    if (r < 0 || kind_of(id) == KIND_SNAPSHOT)
        return r;
    json_auto_t *alone = json_pack("[O]", request->http->reply);
    return alone ? add_attachments(request, alone) : -ENOMEM;
}

int get_volume(struct request *request)
{
    return reply_volume(request, 200, id_in_path(request));
}

static bool keeps(const struct request *request, const void *record)
{
    const struct volume *volume = record;

    return query_allows(request, "state", volume_state_names[volume->state]) &&
           query_allows(request, "pool", volume->pool) &&
           query_allows(request, "node_id", volume->node_id) &&
           query_allows(request, "volume_id", volume->source_id) &&
           query_allows_labels(request, volume->labels);
}

/* Each volume brings up to 256 attachments, so a page is halved until it has few enough. */
static int shorten_page(struct request *request)
{
    json_t *volumes = reply_page_items(request);
    size_t all = json_array_size(volumes), kept = all;
    int r = 0;

    while (kept > 1 && (r = attachments_exceed_in_names(
                            request->op.db, request->op.subject.tenant_id, name_at(volumes, 0),
                            name_at(volumes, kept - 1), ATTACHMENTS_PER_PAGE_MAX)) > 0)
        kept /= 2;
    if (r < 0 || kept == all)
        return MIN(r, 0);
    while (all > kept)
        json_array_remove(volumes, --all);
    return reply_items(request, volumes, name_at(volumes, kept - 1));
}

int list_volumes(struct request *request)
{
    const struct listing listing = {&volume_list, request->op.subject.tenant_id, .keeps = keeps};

    return reply_listing(request, &listing) ?: shorten_page(request) ?: add_attachments(request, reply_page_items(request));
}

int list_snapshots(struct request *request)
{
    const struct subject *path = &request->op.subject;
    const struct listing listing = {*path->volume_id ? &snapshot_list_of_volume : &snapshot_list,
                                    text_if_any(path->volume_id) ?: path->tenant_id,
                                    .view = SHOWN_FOR_SNAPSHOT, .keeps = keeps};

    return reply_listing(request, &listing);
}

int list_deleted_volumes(struct request *request)
{
    return reply_listing(request,
                         &(struct listing){&deleted_volume_list, request->op.subject.tenant_id,
                                           .view = SHOWN_FOR_DELETED});
}

/* A number that is no possible size has a code of its own, which orchestrators tell apart. */
static int read_size(struct request *request, struct json_fields *fields,
                     enum json_presence presence, uint64_t *bytes)
{
    uint64_t wanted = 0;

    json_field_count(fields, "size_bytes", presence, VOLUME_UNIT_BYTES, VOLUME_MAX_BYTES, &wanted);
    if (json_is_integer(json_object_get(fields->object, "size_bytes")) &&
        (wanted == 0 || wanted % VOLUME_UNIT_BYTES))
        return refuse(&request->op, "size_unsupported",
                      "The field 'size_bytes' must be a multiple of %" PRIu64 " from %" PRIu64
                      " to %" PRIu64 " (1 PiB).",
                      VOLUME_UNIT_BYTES, VOLUME_UNIT_BYTES, VOLUME_MAX_BYTES);
    *bytes = wanted ?: *bytes;
    return 0;
}

static void read_block_bytes(struct json_fields *fields, uint64_t *bytes)
{
    const json_t *field = json_field_any(fields, "block_bytes");

    *bytes = json_integer_value(field);
    if (field && *bytes != 512 && *bytes != 4096)
        json_field_refuse(fields, "block_bytes", "must be 512 or 4096");
}

static void read_source(struct json_fields *fields, struct volume_order *order)
{
    struct json_fields source = json_field_object(fields, "source");
    const char *snapshot = NULL, *volume = NULL;

    json_field_string(&source, "snapshot", JSON_OPTIONAL, NAME_MAX_BYTES, &snapshot);
    json_field_string(&source, "volume", JSON_OPTIONAL, NAME_MAX_BYTES, &volume);
    json_fields_finish_nested(fields, &source);
    if (source.object && !snapshot == !volume)
        json_field_refuse(fields, "source", "must have either 'snapshot' or 'volume'");
    order->source_kind = snapshot ? KIND_SNAPSHOT : KIND_VOLUME;
    order->source = snapshot ?: volume;
}

/* The placement will point into `node_id`, which has to outlive it. */
static int read_placement(struct request *request, struct json_fields *fields,
                          struct placement_constraints *placement, char node_id[ID_SIZE])
{
    const char *node = NULL;

    json_field_string(fields, "pool", JSON_OPTIONAL, NAME_MAX_BYTES, &placement->pool);
    json_field_string(fields, "zone", JSON_OPTIONAL, NAME_MAX_BYTES, &placement->zone);
    json_field_string(fields, "node", JSON_OPTIONAL, NAME_MAX_BYTES, &node);
    if (!node)
        return 0;
    if (!op_is_operator(&request->op))
        return refuse(&request->op, "forbidden", "Only the operator may choose a 'node'.");
    placement->node_id = node_id;
    return node_find(&request->op, node, node_id);
}

static int create(struct request *request, struct json_fields *fields, struct volume_order *order,
                  char id[ID_SIZE])
{
    int r = http_fields_finish(request->http, fields) ?: volume_create(&request->op, order, id);

    return r < 0 ? r : reply_volume(request, created_status(r), id);
}

int create_volume(struct request *request)
{
    struct subject *path = &request->op.subject;
    struct volume_order order = {.volume = volume_new(KIND_VOLUME, path->tenant_id)};
    struct json_fields fields;
    char node_id[ID_SIZE];
    int r = request_fields(request, &fields)
                ?: record_read(&volume_type, SHOWN, SET_AT_CREATION, &fields, &order.volume);

    if (r < 0)
        return r;
    read_block_bytes(&fields, &order.volume.block_bytes);
    r = read_placement(request, &fields, &order.placement, node_id);
    read_source(&fields, &order);
    r = r
            ?: read_size(request, &fields, order.source ? JSON_OPTIONAL : JSON_REQUIRED,
                         &order.volume.size_bytes);
    return r ?: create(request, &fields, &order, path->volume_id);
}

int create_snapshot(struct request *request)
{
    struct subject *path = &request->op.subject;
    struct volume_order order = {volume_new(KIND_SNAPSHOT, path->tenant_id),
                                 .source_kind = KIND_VOLUME, .source = path->volume_id};
    struct json_fields fields;
    int r = request_fields(request, &fields)
                ?: record_read(&volume_type, SHOWN_FOR_SNAPSHOT, SET_AT_CREATION, &fields,
                               &order.volume);

    return r ?: create(request, &fields, &order, path->snapshot_id);
}

/* Whether the request asks for nothing but the growth that is under way. */
static int repeats_growth(struct request *request, const char *id)
{
    const json_t *body = request->http->body;
    uint64_t wanted_bytes = json_integer_value(json_object_get(body, "size_bytes"));
    struct volume volume;

    if (json_object_size(body) != 1 || !wanted_bytes)
        return 0;
    return volumes_load(request->op.db, id, &volume)
               ?: volume.bytes_before_growth && volume.size_bytes == wanted_bytes;
}

int update_volume(struct request *request)
{
    const char *id = id_in_path(request);
    struct json_fields fields;
    struct volume old;
    int r = request_fields(request, &fields) ?: repeats_growth(request, id);

    r = r ?: volume_load_available(&request->op, id, "changed", &old);
    if (r != 0)
        return r < 0 ? r : get_volume(request);
    struct volume new = old;
    r = record_read(&volume_type, volume_view(id), SET_BY_PATCH, &fields, &new);
    if (r == 0 && kind_of(id) == KIND_VOLUME)
        r = read_size(request, &fields, JSON_OPTIONAL, &new.size_bytes);
    r = r ?: http_fields_finish(request->http, &fields) ?: volume_change(&request->op, &old, &new);
    return r ?: get_volume(request);
}

int roll_back_volume(struct request *request)
{
    struct op *op = &request->op;
    struct subject *path = &op->subject;
    struct json_fields fields;
    const char *name = NULL;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    json_field_string(&fields, "snapshot", JSON_REQUIRED, NAME_MAX_BYTES, &name);
    r = http_fields_finish(request->http, &fields);
    r = r
            ?: refuse_if_missing(
                   op,
                   volumes_find(op->db, path->tenant_id, KIND_SNAPSHOT, name, path->snapshot_id),
                   "snapshot", name);
    r = r ?: volume_roll_back(op, path->volume_id, path->snapshot_id);
    return r ?: reply_volume(request, 200, path->volume_id);
}

int clear_volume_failure(struct request *request)
{
    return volume_clear_failure(&request->op, request->op.subject.volume_id) ?: reply_done(request);
}

static int delete (struct request *request, enum object_kind kind, bool purges)
{
    struct op *op = &request->op;
    const char *id = id_in_path(request);
    int r = *id ? volume_delete(op, id, purges)
                : volume_delete_missing(op, op->subject.tenant_id, kind, request->item, purges);

    return r ?: reply_done(request);
}

int delete_volume(struct request *request)
{
    bool purges;

    return query_read_flag(request, "purge", &purges) ?: delete (request, KIND_VOLUME, purges);
}

int delete_snapshot(struct request *request)
{
    return delete (request, KIND_SNAPSHOT, false);
}

int purge_volume(struct request *request)
{
    return volume_purge(&request->op, request->op.subject.tenant_id, request->item)
               ?: reply_done(request);
}

int restore_volume(struct request *request)
{
    struct json_fields fields;
    const char *name = NULL;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    json_field_name(&fields, "name", JSON_OPTIONAL, &name);
    r = http_fields_finish(request->http, &fields);
    r = r ?: volume_restore(&request->op, request->op.subject.tenant_id, request->item, name);
    return r ?: reply_volume(request, 200, request->item);
}

int move_volume(struct request *request)
{
    struct placement_constraints target = {0};
    struct json_fields fields;
    char node_id[ID_SIZE];
    int r = request_fields(request, &fields) ?: read_placement(request, &fields, &target, node_id);

    r = r ?: http_fields_finish(request->http, &fields);
    r = r ?: volume_move(&request->op, id_in_path(request), target);
    return r < 0 ? r : reply_volume(request, r ? 202 : 200, id_in_path(request));
}

int cancel_move(struct request *request)
{
    return volume_cancel_move(&request->op, id_in_path(request)) ?: reply_done(request);
}
