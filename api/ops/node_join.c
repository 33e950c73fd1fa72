/* Joining a node. `berthctl node join` fetches an offer, has the node trust the key in it, and then
 * gives the API the node's own. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/core/node_shares.h"
#include "api/nodes/cluster_key.h"
#include "api/nodes/reports.h"
#include "api/rest/nodes.h"
#include "common/log.h"

struct applicant {
    struct node_place place;
    const char *name, *zone;
};

static int prepare_key(struct request *request, char pin[KEY_PIN_SIZE])
{
    struct error error = {"the catalog has failed"};
    int r = cluster_key_prepare(request->db, request->api->node.key_file, pin, &error);

    if (r == 0 || r == -ENOLINK)
        return r;
    log_error("%s", error.text);
    return refuse(request, 503, "node_unavailable",
                  "This berth-api cannot use the cluster's key. Its log has the cause.");
}

int nodes_offer_join(struct request *request)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char pin[KEY_PIN_SIZE];

    int r = prepare_key(request, pin);
    r = r ?: sql_get(request->db, &row, "SELECT epoch FROM catalog");
    return r
               ?: http_reply(request->http, 200,
                             json_pack("{ss ss}", "epoch", sql_text(row, 0), "pin", pin));
}

static int read_applicant(struct request *request, struct applicant *applicant)
{
    const char *id = "", *pin = "", *address = "";
    struct node_place *place = &applicant->place;
    struct json_fields fields;
    union endpoint endpoint;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_id(&fields, "id", JSON_REQUIRED, "nod", &id);
    json_field_string(&fields, "pin", JSON_REQUIRED, KEY_PIN_SIZE, &pin);
    json_field_string(&fields, "address", JSON_REQUIRED, ENDPOINT_TEXT_SIZE, &address);
    read_name(&fields, "name", JSON_REQUIRED, &applicant->name);
    read_name(&fields, "zone", JSON_OPTIONAL, &applicant->zone);
    if (!key_pin_is_valid(pin))
        json_field_refuse(&fields, "pin", "must be a SHA-256 in base64");
    if (endpoint_parse(address, PEER_DEFAULT_PORT, &endpoint) < 0)
        json_field_refuse(&fields, "address", "must be a numeric IP:PORT");
    else
        endpoint_format(place->address, &endpoint);
    snprintf(place->id, sizeof(place->id), "%s", id);
    snprintf(place->pin, sizeof(place->pin), "%s", pin);
    return http_fields_finish(request->http, &fields);
}

/* Returns 1 for a node that the catalog knows. A join token must not take another node's place. */
static int check_applicant(struct request *request, const struct applicant *applicant)
{
    struct node_place known;
    uint64_t count = 0;
    int r = nodes_require_free_name(request, applicant->place.id, applicant->name)
                ?: node_place_load(&request->api->node, request->db, applicant->place.id, &known);

    if (r == 0 && known.is_retired)
        return refuse(request, 409, "node_retired",
                      "The node has been retired. To join as a new one, it needs an empty state "
                      "directory and empty pools.");
    if (r == 0 && strcmp(known.pin, applicant->place.pin) != 0)
        return refuse(request, 409, "name_taken", "A node with another key has this ID.");
    if (r != -EUCLEAN)
        return r ?: 1;
    r = sql_get_count(request->db, &count, "SELECT count(*) FROM nodes WHERE state <> 'retired'");
    if (count >= NODES_MAX)
        return refuse(request, 409, "limit_reached", "There can be at most %d nodes.", NODES_MAX);
    return r;
}

static int call_applicant(struct request *request, const struct applicant *applicant,
                          struct node_status *status)
{
    const struct http_call call = {
        .method = "GET", .path = "/v1/node", .timeout_ms = NODE_STATUS_TIMEOUT_MS};
    struct error error;

    if (node_fetch_status(&request->api->node, &applicant->place, call, status, &error) < 0) {
        log_warning("the node %s cannot join: %s", applicant->place.id, error.text);
        return refuse(request, 503, "node_unavailable",
                      "berth-api does not reach a node with that key at %s. Check the address and "
                      "the firewall; its log has the cause.",
                      applicant->place.address);
    }
    if (!status->protocol)
        return refuse(request, 400, "not_supported",
                      "The node runs Berth %s, whose protocol this berth-api does not speak.",
                      status->version);
    return 0;
}

/* A new one with a history was known to a later copy of this catalog. */
static int enrol(struct request *request, const struct applicant *applicant,
                 const struct node_status *status)
{
    const struct node_history *history = &status->history;
    int r =
        sql_run(request->db,
                "INSERT INTO nodes (id, name, zone, address, pin, unadopted) VALUES ($1, $2, $3, "
                "$4, $5, $6)"
                " ON CONFLICT (id) DO UPDATE SET name = $2, zone = coalesce($3, nodes.zone), "
                "address = $4",
                SQL_TEXT(status->id), SQL_TEXT(applicant->name), SQL_TEXT(applicant->zone),
                SQL_TEXT(applicant->place.address), SQL_TEXT(applicant->place.pin),
                SQL_BOOL(history->epoch))
            ?: sql_run(request->db, "UPDATE pools SET zone = coalesce($2, zone) WHERE node_id = $1",
                       SQL_TEXT(status->id), SQL_TEXT(applicant->zone));
    int lineage = r ?: lineage_check(request->db, status->id, history, false);

    if (lineage == LINEAGE_FOREIGN)
        return refuse(request, 409, "in_use", "The node belongs to another catalog.");
    return MIN(lineage, 0)
               ?: node_record(request->db, status,
                              lineage == LINEAGE_CURRENT ? NULL : NODE_MISMATCHED);
}

/* The first join makes a cluster, in which the local node too has only its share. */
static int admit(struct request *request, const struct applicant *applicant,
                 const struct node_status *status)
{
    int is_known = check_applicant(request, applicant);
    int r = MIN(is_known, 0) ?: node_link_is_cluster(&request->api->node, request->db);

    if (r == 0)
        r = catalog_apply(request->db, shares_start_afresh, "SELECT id FROM nodes");
    r = MIN(r, 0) ?: enrol(request, applicant, status);
    request->api->roll_calls += r == 0 && is_known;
    return r ?: nodes_reply(request, is_known ? 200 : 201, status->id);
}

int nodes_join(struct request *request)
{
    AUTO(node_status_done) struct node_status status = {0};
    struct applicant applicant = {0};
    char pin[KEY_PIN_SIZE];
    int r = read_applicant(request, &applicant) ?: prepare_key(request, pin);

    r = r ?: check_applicant(request, &applicant);
    return MIN(r, 0) ?: request_end(request, 0) ?: call_applicant(request, &applicant, &status)
               ?: request_begin(request) ?: admit(request, &applicant, &status);
}
