#include "api/catalog/nodes.h"
#include "api/http/reply.h"
#include "api/ops/node_join.h"
#include "api/ops/nodes.h"
#include "api/ops/workers.h"
#include "api/rest/handlers.h"
#include "common/net/pinned_key.h"
#include "model/record_json.h"

static int reply_node(struct request *request, unsigned status, const char *id)
{
    struct storage_node node;

    return nodes_load_counted(request->op.db, id, &node)
               ?: reply_record(request, status, &node_type, SHOWN, &node);
}

int get_readiness(struct request *request)
{
    return readiness_require(&request->api->readiness, &request->op)
               ?: http_reply(request->http, 200, json_pack("{sb}", "ready", true));
}

int list_nodes(struct request *request)
{
    return reply_page(request, &node_list, NULL);
}

int get_node(struct request *request)
{
    char id[ID_SIZE];

    return node_find(&request->op, request->item, id) ?: reply_node(request, 200, id);
}

int get_workers(struct request *request)
{
    struct op *op = &request->op;
    json_t *workers = NULL;
    char id[ID_SIZE];
    int r = node_find(op, request->item, id) ?: op_commit(op) ?: workers_fetch(op, id, &workers);

    return r ?: http_reply(request->http, 200, json_pack("{so}", "workers", workers));
}

int update_node(struct request *request)
{
    const char *const settable_states[] = {node_state_names[NODE_ACTIVE],
                                           node_state_names[NODE_CORDONED],
                                           node_state_names[NODE_DRAINING], NULL};
    struct op *op = &request->op;
    struct json_fields fields;
    struct storage_node old;
    char id[ID_SIZE];
    int r = node_find(op, request->item, id) ?: nodes_load(op->db, id, &old);

    r = r ?: request_fields(request, &fields);
    if (r != 0)
        return r;
    struct storage_node new = old;
    r = record_read(&node_type, SHOWN, SET_BY_PATCH, &fields, &new);
    if (json_field_is_null(&fields, "zone"))
        TEXT_SET(new.zone, NULL);
    json_field_choice(&fields, "state", JSON_OPTIONAL, settable_states, &new.state);
    bool names_state = json_optional_text(fields.object, "state");
    bool restarts_drain = names_state && new.state == NODE_DRAINING;
    r = r ?: http_fields_finish(request->http, &fields);
    r = r ?: node_change(op, &old, &new, restarts_drain);
    return r ?: reply_node(request, 200, id);
}

int retire_node(struct request *request)
{
    char id[ID_SIZE];
    bool force;
    int r = query_read_flag(request, "force", &force) ?: node_find(&request->op, request->item, id);

    return r ?: node_retire(&request->op, id, force) ?: reply_done(request);
}

int offer_join(struct request *request)
{
    struct catalog_header header;

    return node_offer_join(&request->op, &header)
               ?: http_reply(request->http, 200,
                             json_pack("{ss ss}", "epoch", header.epoch, "pin", header.pin));
}

static int read_applicant(struct request *request, struct storage_node *node)
{
    const char *id = "", *pin = "", *address = "", *name = NULL, *zone = NULL;
    struct json_fields fields;
    union endpoint endpoint;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    json_field_id(&fields, "id", JSON_REQUIRED, kind_prefix(KIND_NODE), &id);
    json_field_string(&fields, "pin", JSON_REQUIRED, KEY_PIN_SIZE, &pin);
    json_field_string(&fields, "address", JSON_REQUIRED, ENDPOINT_TEXT_SIZE, &address);
    json_field_name(&fields, "name", JSON_REQUIRED, &name);
    json_field_name(&fields, "zone", JSON_OPTIONAL, &zone);
    *node = node_new(id);
    TEXT_SET(node->pin, pin);
    TEXT_SET(node->name, name);
    TEXT_SET(node->zone, zone);
    if (!key_pin_is_valid(pin))
        json_field_refuse(&fields, "pin", "must be a SHA-256 in base64");
    if (endpoint_parse(address, PEER_DEFAULT_PORT, &endpoint) < 0)
        json_field_refuse(&fields, "address", "must be a numeric IP:PORT");
    else
        endpoint_format(node->address, &endpoint);
    return http_fields_finish(request->http, &fields);
}

int join_node(struct request *request)
{
    struct storage_node applicant;
    int r = read_applicant(request, &applicant) ?: node_join(&request->op, &applicant);

    return r < 0 ? r : reply_node(request, created_status(r), applicant.id);
}
