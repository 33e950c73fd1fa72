#include "api/sessions.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/changes.h"
#include "api/reply.h"
#include "common/log.h"

enum {
    ATTACHMENTS_PER_SESSION_MAX = 1024,
};

#define SELECT_SESSIONS                                                                            \
    "SELECT s.tenant_id, h.name, s.node_id, s.dedicated, s.state, s.created_at, s.protocol, s.id"  \
    " FROM sessions s LEFT JOIN hosts h ON h.id = s.host_id"

static json_t *render_session(sqlite3_stmt *row)
{
    return json_pack("{ss ss ss* ss ss sb ss so}", "id", sql_text(row, 7), "tenant_id",
                     sql_text(row, 0), "host", optional_text(row, 1), "protocol", sql_text(row, 6),
                     "node_id", sql_text(row, 2), "dedicated", sqlite3_column_int(row, 3), "state",
                     sql_text(row, 4), "created_at", render_time(sqlite3_column_int64(row, 5)));
}

static int add_session(struct request *request, struct attachment *attachment, bool dedicated)
{
    id_generate(attachment->session_id, "ses");
    int r =
        sql_run(request->db,
                "INSERT INTO sessions (id, tenant_id, host_id, node_id, protocol, dedicated, state,"
                " created_at) VALUES ($1, $2, $3, $4, $5, $6, 'starting', $7)",
                SQL_TEXT(attachment->session_id), SQL_TEXT(request->tenant_id),
                SQL_TEXT(request_named_host(request)), SQL_TEXT(attachment->node_id),
                SQL_TEXT(attachment->protocol->name), SQL_INT(dedicated), SQL_INT(time(NULL)));
    return r < 0 ? r : change_record(request->db, attachment->node_id, attachment->session_id);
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
            " AND node_id = $3 AND protocol = $4 AND NOT dedicated AND state <> 'ending'",
            SQL_TEXT(request->tenant_id), SQL_TEXT(request->host_id), SQL_TEXT(attachment->node_id),
            SQL_TEXT(attachment->protocol->name));
    if (r == -ENOENT)
        r = add_session(request, attachment, dedicated);
    return r < 0 ? r : take_device_id(request, attachment->session_id, device_id);
}

int sessions_fetch_credential(struct request *request, const char *node_id, const char *session_id,
                              const json_t *order, json_t **credential)
{
    json_auto_t *empty = json_object();
    json_auto_t *reply = NULL;
    json_int_t generation, expires_at;
    const char *name;
    char path[64];
    int spent;

    snprintf(path, sizeof(path), "/v1/sessions/%s/credential", session_id);
    int r = node_call(&request->visit, node_id, "POST", path, order ? order : empty, &reply);
    if (r < 0)
        return r;
    if (json_unpack(reply, "{sI ss sb sI}", "generation", &generation, "name", &name, "spent",
                    &spent, "expires_at", &expires_at) < 0 ||
        !node_text_is_word(name)) {
        log_error("the node's credential for %s is malformed", session_id);
        return node_fail(&request->visit);
    }
    *credential = json_pack("{sI sb so ss}", "generation", generation, "spent", spent, "expires_at",
                            render_time(expires_at), "session_name", name);
    return *credential ? 0 : -ENOMEM;
}

int sessions_list(struct request *request)
{
    return reply_page(request, render_session,
                      SELECT_SESSIONS
                      " WHERE s.tenant_id = $3 AND s.id > $1 ORDER BY s.id LIMIT $2",
                      request->tenant_id);
}

static int find_session(struct request *request, sqlite3_stmt **row)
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
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = find_session(request, &row);

    return r < 0 ? r : http_reply(request->http, 200, render_session(row));
}

static int find_node_of_active_session(struct request *request, char node_id[ID_SIZE])
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = find_session(request, &row);

    if (r < 0)
        return r;
    if (protocol_named(sql_text(row, 6)) != &rnbd_protocol)
        return refuse(request, 400, "invalid_request",
                      "Only RNBD sessions have credentials. For a new NBD export name, detach and "
                      "attach again.");
    if (strcmp(sql_text(row, 4), "active") != 0)
        return refuse(request, 409, "operation_in_progress", "The session is %s.",
                      sql_text(row, 4));
    sql_copy_text(row, 2, node_id, ID_SIZE);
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

int sessions_issue_credential(struct request *request)
{
    json_auto_t *order = NULL;
    json_t *credential = NULL;
    char node_id[ID_SIZE];
    int r = read_order(request, &order);

    if (r == 0)
        r = find_node_of_active_session(request, node_id);
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = sessions_fetch_credential(request, node_id, request->item, order, &credential);
    return r < 0 ? r : http_reply(request->http, 200, credential);
}
