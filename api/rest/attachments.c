#include "api/rest/attachments.h"

#include <string.h>

#include "api/core/lifecycle.h"
#include "api/core/push.h"
#include "api/http/auth.h"
#include "api/http/reply.h"
#include "api/rest/nodes.h"

#define SELECT_ATTACHMENTS                                                                         \
    "SELECT s.tenant_id, a.volume_id, h.name, a.protocol, a.mode, s.dedicated, a.state,"           \
    " a.session_id, a.created_at, s.node_id, a.name, " CONFIRMED_SIZE                              \
    ", a.host_id, " VOLUME_HEALTH ", s.secret_generation, a.id"                                    \
    " FROM attachments a JOIN volumes v ON v.id = a.volume_id"                                     \
    " JOIN sessions s ON s.id = a.session_id LEFT JOIN hosts h ON h.id = a.host_id"

enum column {
    TENANT_ID,
    VOLUME_ID,
    HOST,
    PROTOCOL,
    MODE,
    DEDICATED,
    STATE,
    SESSION_ID,
    CREATED_AT,
    NODE_ID,
    NAME,
    SIZE_BYTES,
    HOST_ID,
    HEALTH,
    SECRET_GENERATION,
    ID,
};

static json_t *render_attachment(struct sql_row *row)
{
    bool is_nvme = protocol_named(sql_text(row, PROTOCOL)) == &nvme_rdma_protocol;

    return json_pack(
        "{ss ss ss ss ss* ss* ss ss sb ss ss sI so ss* ss so*}", "id", sql_text(row, ID), "node_id",
        sql_text(row, NODE_ID), "tenant_id", sql_text(row, TENANT_ID), "volume_id",
        sql_text(row, VOLUME_ID), "host", sql_optional_text(row, HOST), "name",
        sql_optional_text(row, NAME), "protocol", sql_text(row, PROTOCOL), "mode",
        sql_text(row, MODE), "dedicated", sql_bool(row, DEDICATED), "state", sql_text(row, STATE),
        "session_id", sql_text(row, SESSION_ID), "size_bytes", sql_int(row, SIZE_BYTES),
        "created_at", render_time(sql_int(row, CREATED_AT)), "host_id",
        sql_optional_text(row, HOST_ID), "health", sql_text(row, HEALTH), "secret_generation",
        is_nvme ? json_integer(sql_int(row, SECRET_GENERATION)) : NULL);
}

json_t *attachments_summarise(struct sql_db *db, const char *volume_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    json_auto_t *holders = json_array();
    int r = sql_query(db, &row,
                      "SELECT a.id, h.name, a.name, mode, state FROM attachments a"
                      " LEFT JOIN hosts h ON h.id = host_id WHERE volume_id = $1",
                      SQL_TEXT(volume_id));

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = json_array_append_new(holders, json_pack("{ss ss? ss? ss ss}", "id", sql_text(row, 0),
                                                     "host", sql_optional_text(row, 1), "name",
                                                     sql_optional_text(row, 2), "mode",
                                                     sql_text(row, 3), "state", sql_text(row, 4)));
    return r < 0 ? NULL : json_incref(holders);
}

const struct protocol *protocol_named(const char *name)
{
    static const struct protocol *const protocols[] = {&rnbd_protocol, &nbd_protocol,
                                                       &nvme_rdma_protocol};

    for (size_t i = 0; i < ARRAY_COUNT(protocols); i++) {
        if (strcmp(protocols[i]->name, name) == 0)
            return protocols[i];
    }
    return NULL;
}

int attachments_require_listener(struct request *request, const struct attachment *attachment)
{
    json_auto_t *node = NULL;

    int r = nodes_require(request, attachment->node_id);
    r = r ?: nodes_load_listeners(request->db, attachment->node_id, &node);
    return r ?: attachment->protocol->require_listener(request, node);
}

int attachments_reply_with_access(struct request *request, unsigned status,
                                  const struct attachment *attachment, json_t *secret)
{
    json_auto_t *node = NULL;
    int r = request_begin(request);
    r = r
            ?: reply_row(request, status, render_attachment,
                         SELECT_ATTACHMENTS " WHERE a.id = $1 AND a.state = 'attached'",
                         attachment->id);
    r = r ?: nodes_load_listeners(request->db, attachment->node_id, &node);
    r = r ?: attachment->protocol->require_listener(request, node);
    json_t *reply = request->http->reply;

    if (r < 0)
        return r;
    if (strcmp(json_optional_text(reply, "session_id"), attachment->session_id) != 0)
        return refuse(request, 503, "node_busy",
                      "The volume has just gone to another node. Repeat the request.");
    return json_object_update_new(reply, attachment->protocol->render_access(reply, secret, node))
               ? -ENOMEM
               : 0;
}

int attachments_list(struct request *request)
{
    return reply_page(request, render_attachment,
                      SELECT_ATTACHMENTS " WHERE a.volume_id = $3 AND a.id > $1"
                                         " ORDER BY a.id LIMIT $2",
                      request->volume_id);
}

/* An agent takes what the list lacks for detached, so a catalog that is in doubt gives none. */
int attachments_list_of_host(struct request *request)
{
    int r = node_require_lineage(&request->visit, lineage_read(request->db));

    if (r < 0)
        return r;
    return reply_page(request, render_attachment,
                      SELECT_ATTACHMENTS " WHERE a.host_id = $3 AND a.id > $1"
                                         " ORDER BY a.id LIMIT $2",
                      request->host_id);
}

/* Fills in the attachment if the caller is to get its credential, and otherwise answers the
 * request. */
static int find_mappable(struct request *request, struct attachment *attachment)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row,
                    SELECT_ATTACHMENTS " WHERE a.id = $1 AND a.volume_id = $2"
                                       " AND ($3 IS NULL OR a.host_id = $3)",
                    SQL_TEXT(request->item), SQL_TEXT(request->volume_id),
                    SQL_TEXT(request_own_host(request)));

    if (r < 0)
        return r == -ENOENT ? refuse_missing(request, "attachment", request->item) : r;
    if (strcmp(sql_text(row, STATE), "attached") != 0 || request->caller.role == ROLE_READER ||
        request->caller.is_suspended)
        return http_reply(request->http, 200, render_attachment(row));
    sql_copy_text(row, ID, attachment->id, ID_SIZE);
    sql_copy_text(row, SESSION_ID, attachment->session_id, ID_SIZE);
    sql_copy_text(row, NODE_ID, attachment->node_id, ID_SIZE);
    attachment->protocol = protocol_named(sql_text(row, PROTOCOL));
    return attachment->protocol ? 0 : -EUCLEAN;
}

int attachments_get(struct request *request)
{
    json_auto_t *secret = NULL;
    struct attachment attachment = {0};
    int r = find_mappable(request, &attachment);

    if (!attachment.protocol)
        return r;
    /* After a handover, the new node may have yet to hear of it. */
    r = request_commit(request) ?: push_object(&request->visit, attachment.id);
    r = r ?: attachment.protocol->fetch_secret(request, &attachment, &secret);
    if (r < 0)
        return r;
    r = attachments_reply_with_access(request, 200, &attachment, secret);
    return r == -ENOENT ? refuse_missing(request, "attachment", request->item) : r;
}

/* Returns 1 if the detach has work left: the fence, or the end of the session after it. */
static int start_detach(struct request *request)
{
    struct sql_value id = SQL_TEXT(request->item);
    int r =
        catalog_has_row(request->db, "SELECT 1 FROM attachments WHERE id = $1 AND volume_id = $2",
                        id, SQL_TEXT(request->volume_id));

    if (r == 0)
        return catalog_has_row(request->db,
                               "SELECT 1 FROM sessions WHERE ended_by = $1 AND tenant_id = $2", id,
                               SQL_TEXT(request->tenant_id));
    if (r > 0)
        r = lifecycle_delete(request->db, request->item);
    return r < 0 ? r : 1;
}

/* 204 promises a fence, so it must not answer a mistake that leaves the attachment at work. */
static int check_detach_target(struct request *request)
{
    if (!id_is_valid(request->item, "att"))
        return refuse(request, 400, "invalid_request",
                      "Name the attachment by its ID, which starts with att_.");

    int r = access_check_owner(
        request, "attachment", request->tenant_id,
        "SELECT t.id, 'the tenant ' || t.name"
        " FROM sessions s JOIN tenants t ON t.id = s.tenant_id"
        " WHERE s.ended_by = $1 OR s.id = (SELECT session_id FROM attachments WHERE id = $1)");
    if (r < 0)
        return r;
    r = catalog_has_row(request->db,
                        "SELECT 1 FROM attachments a JOIN volumes v ON v.id = a.volume_id"
                        " WHERE a.id = $1 AND v.tenant_id = $2 AND v.id <> $3",
                        SQL_TEXT(request->item), SQL_TEXT(request->tenant_id),
                        SQL_TEXT(request->volume_id));
    if (r > 0)
        return refuse(request, 400, "invalid_request",
                      "The attachment belongs to another of the tenant's volumes.");
    return r;
}

static int await_detach(struct request *request, const char *id)
{
    int r = push_object(&request->visit, id);

    if (r == 0)
        r = push_session_end(&request->visit, id);
    if (r < 0 && request->http->problem.status)
        return refuse(request, 503, request->http->problem.code,
                      "The detach is not confirmed yet, and goes on in the background. %.300s",
                      request->http->problem.detail.text);
    return r;
}

int attachments_delete(struct request *request)
{
    int r = check_detach_target(request);

    if (r == 0)
        r = start_detach(request);
    if (r <= 0)
        return r < 0 ? r : reply_gone(request);
    r = request_commit(request);
    if (r == 0)
        r = await_detach(request, request->item);
    return r < 0 ? r : reply_done(request);
}

static int start_detaches(struct request *request, json_t *ids)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(request->db, &row,
                      "SELECT a.id FROM attachments a LEFT JOIN hosts h ON h.id = host_id"
                      " WHERE volume_id = $1 AND ($2 IS NULL OR $2 IN (h.id, h.name))",
                      SQL_TEXT(request->volume_id), SQL_TEXT(http_query(request->http, "host")));

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = json_array_append_new(ids, json_string(sql_text(row, 0))) < 0 ? -ENOMEM : 0;
    for (size_t i = 0; r == 0 && i < json_array_size(ids); i++)
        r = lifecycle_delete(request->db, json_string_value(json_array_get(ids, i)));
    return r;
}

int attachments_delete_all(struct request *request)
{
    json_auto_t *ids = json_array();
    int r = start_detaches(request, ids);

    if (r == 0 && !json_array_size(ids))
        return reply_gone(request);
    if (r == 0)
        r = request_commit(request);
    for (size_t i = 0; r == 0 && i < json_array_size(ids); i++)
        r = await_detach(request, json_string_value(json_array_get(ids, i)));
    return r < 0 ? r : reply_done(request);
}
