#include "api/rest/sessions.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/outbox.h"
#include "api/core/node_shares.h"
#include "api/http/reply.h"
#include "common/log.h"

enum {
    ATTACHMENTS_PER_SESSION_MAX = 1024,
};

#define SELECT_SESSIONS                                                                            \
    "SELECT s.tenant_id, h.name, s.node_id, s.dedicated, s.state, s.created_at, s.protocol, s.id"  \
    " FROM sessions s LEFT JOIN hosts h ON h.id = s.host_id"

static json_t *render_session(struct sql_row *row)
{
    return json_pack("{ss ss ss* ss ss sb ss so}", "id", sql_text(row, 7), "tenant_id",
                     sql_text(row, 0), "host", sql_optional_text(row, 1), "protocol",
                     sql_text(row, 6), "node_id", sql_text(row, 2), "dedicated", sql_bool(row, 3),
                     "state", sql_text(row, 4), "created_at", render_time(sql_int(row, 5)));
}

#define SHARED_POOL                                                                                \
    "coalesce((SELECT v.pool FROM volumes v JOIN pools p ON p.node_id = v.node_id AND p.name = "   \
    "v.pool"                                                                                       \
    " WHERE v.id = $5 AND shared_id IS NOT NULL), '')"

static int add_session(struct request *request, struct attachment *attachment, bool dedicated)
{
    id_generate(attachment->session_id, "ses");
    int r = sql_run(request->db,
                    "INSERT INTO sessions (id, tenant_id, host_id, node_id, protocol, shared_pool,"
                    " dedicated, state, created_at)"
                    " VALUES ($1, $2, $3, $4, $6, " SHARED_POOL ", $7, 'starting', $8)",
                    SQL_TEXT(attachment->session_id), SQL_TEXT(request->tenant_id),
                    SQL_TEXT(request_named_host(request)), SQL_TEXT(attachment->node_id),
                    SQL_TEXT(request->volume_id), SQL_TEXT(attachment->protocol->name),
                    SQL_BOOL(dedicated), SQL_INT(time(NULL)));
    r = r
            ?: (request->is_cluster
                    ? shares_enter(request->db, request->tenant_id, attachment->node_id)
                    : 0);
    return r ?: change_record(request->db, attachment->node_id, attachment->session_id);
}

static int take_device_id(struct request *request, const char *session_id, uint64_t *device_id)
{
    int r = sql_get_count(request->db, device_id,
                          "UPDATE sessions SET last_device_id = last_device_id + 1"
                          " WHERE id = $1 AND last_device_id < $2"
                          " AND (SELECT count(*) FROM attachments WHERE session_id = $1) < $3"
                          " RETURNING last_device_id",
                          SQL_TEXT(session_id), SQL_INT(UINT32_MAX),
                          SQL_INT(ATTACHMENTS_PER_SESSION_MAX));

    if (r == -ENOENT)
        return refuse(request, 409, "limit_reached",
                      "The tenant's session on this host has reached its limit of %d attachments, "
                      "or has used up its device IDs. Set 'dedicated' to get another session.",
                      ATTACHMENTS_PER_SESSION_MAX);
    return r;
}

int sessions_join(struct request *request, struct attachment *attachment, bool dedicated,
                  uint64_t *device_id)
{
    int r = -ENOENT;

    if (!dedicated)
        r = catalog_get_id(
            request->db, attachment->session_id,
            "SELECT id FROM sessions WHERE tenant_id = $1 AND host_id = $2"
            " AND node_id = $3 AND protocol = $4 AND NOT dedicated AND state <> 'ending'"
            " AND shared_pool = " SHARED_POOL,
            SQL_TEXT(request->tenant_id), SQL_TEXT(request->host_id), SQL_TEXT(attachment->node_id),
            SQL_TEXT(attachment->protocol->name), SQL_TEXT(request->volume_id));
    if (r == -ENOENT)
        r = add_session(request, attachment, dedicated);
    return r < 0 ? r : take_device_id(request, attachment->session_id, device_id);
}

/* In a cluster, the node may have refused only for its share of a quota. Confirming that share
 * again brings the refusal into the catalog. */
static int ask_within_share(struct request *request, const char *node_id, const char *path,
                            const json_t *order, json_t **reply)
{
    struct catalog *catalog = request->catalog;
    struct node_visit *visit = &request->visit;

    int r = node_call(visit, node_id, "POST", path, order, reply);
    if (r != -EPERM || !request->is_cluster || strcmp(visit->problem->code, "quota_exceeded") != 0)
        return r;
    r = catalog_transact(catalog, change_record(catalog->db, node_id, request->tenant_id));
    shares_settle(visit, request->tenant_id);
    return r ?: node_call(visit, node_id, "POST", path, order, reply);
}

int sessions_fetch_credential(struct request *request, const struct attachment *of,
                              const json_t *order, json_t **credential)
{
    json_auto_t *empty = json_object();
    json_auto_t *reply = NULL;
    char path[64];

    snprintf(path, sizeof(path), "/v1/sessions/%s/credential", of->session_id);
    int r = ask_within_share(request, of->node_id, path, order ?: empty, &reply);
    if (r < 0)
        return r;
    *credential = of->protocol->read_credential(reply);
    if (*credential)
        return 0;
    log_error("the node's credential for %s is malformed", of->session_id);
    return node_fail(&request->visit);
}

int sessions_list(struct request *request)
{
    return reply_page(request, render_session,
                      SELECT_SESSIONS
                      " WHERE s.tenant_id = $3 AND s.id > $1 ORDER BY s.id LIMIT $2",
                      request->tenant_id);
}

static int find_session(struct request *request, struct sql_row **row)
{
    int r = sql_get(request->db, row,
                    SELECT_SESSIONS " WHERE s.id = $1 AND s.tenant_id = $2"
                                    " AND ($3 IS NULL OR s.host_id = $3)",
                    SQL_TEXT(request->item), SQL_TEXT(request->tenant_id),
                    SQL_TEXT(request_own_host(request)));

    return r == -ENOENT ? refuse_missing(request, "session", request->item) : r;
}

int sessions_get(struct request *request)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = find_session(request, &row);

    return r < 0 ? r : http_reply(request->http, 200, render_session(row));
}

static int find_active_session(struct request *request, struct attachment *place)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = find_session(request, &row);

    if (r < 0)
        return r;
    place->protocol = protocol_named(sql_text(row, 6));
    if (!place->protocol || !place->protocol->read_credential)
        return refuse(
            request, 400, "invalid_request",
            "Only RNBD and NVMe sessions have credentials. For a new NBD export name, detach and "
            "attach again.");
    if (strcmp(sql_text(row, 4), "active") != 0)
        return refuse(request, 409, "operation_in_progress", "The session is %s.",
                      sql_text(row, 4));
    sql_copy_text(row, 2, place->node_id, ID_SIZE);
    sql_copy_text(row, 7, place->session_id, ID_SIZE);
    return 0;
}

static int read_order(struct request *request, json_t **order)
{
    struct json_fields fields;
    uint64_t replaces = 0;
    bool force = false;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_count(&fields, "replaces", JSON_OPTIONAL, 1, UINT32_MAX, &replaces);
    json_field_bool(&fields, "force", JSON_OPTIONAL, &force);
    if (force && !replaces)
        json_field_refuse(&fields, "replaces", "is required with 'force'");
    r = http_fields_finish(request->http, &fields);
    if (r < 0 || !replaces)
        return r;
    *order = json_pack("{sI sb}", "replaces", (json_int_t)replaces, "force", force);
    return *order ? 0 : -ENOMEM;
}

/* Agents find it in their lists, and so know when to fetch the secrets again. */
static int record_rotation(struct request *request, const json_t *credential)
{
    json_int_t generation = json_integer_value(json_object_get(credential, "generation"));

    return request_begin(request)
               ?: sql_run(request->db,
                          "UPDATE sessions SET secret_generation = $2"
                          " WHERE id = $1 AND secret_generation < $2",
                          SQL_TEXT(request->item), SQL_INT(generation));
}

int sessions_issue_credential(struct request *request)
{
    json_auto_t *order = NULL, *credential = NULL;
    struct attachment place = {0};
    int r = read_order(request, &order);

    r = r ?: find_active_session(request, &place);
    r = r ?: request_commit(request);
    r = r ?: sessions_fetch_credential(request, &place, order, &credential);
    if (r == 0 && place.protocol == &nvme_rdma_protocol)
        r = record_rotation(request, credential);
    return r < 0 ? r : http_reply(request->http, 200, json_incref(credential));
}
