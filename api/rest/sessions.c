#include "api/catalog/sessions.h"
#include "api/http/reply.h"
#include "api/ops/credentials.h"
#include "api/rest/handlers.h"

static int load_from_path(struct request *request, struct session *session)
{
    int r = sessions_load(request->op.db, request->item, session);

    if (r == 0 && !(text_equals(session->tenant_id, request->op.subject.tenant_id) &&
                    request_may_see_host(request, session->host_id)))
        r = -ENOENT;
    return refuse_if_missing(&request->op, r, "session", request->item);
}

int list_sessions(struct request *request)
{
    return reply_page(request, &session_list, request->op.subject.tenant_id);
}

int get_session(struct request *request)
{
    struct session session;

    return load_from_path(request, &session)
               ?: reply_record(request, 200, &session_type, SHOWN, &session);
}

int issue_credential(struct request *request)
{
    json_auto_t *credential = NULL;
    struct json_fields fields;
    struct session session;
    uint64_t replaces = 0;
    bool force = false;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    json_field_count(&fields, "replaces", JSON_OPTIONAL, 1, UINT32_MAX, &replaces);
    json_field_bool(&fields, "force", JSON_OPTIONAL, &force);
    if (force && !replaces)
        json_field_refuse(&fields, "replaces", "is required with 'force'");
    r = http_fields_finish(request->http, &fields) ?: load_from_path(request, &session);
    r = r ?: session_issue_credential(&request->op, &session, replaces, force, &credential);
    return r ?: http_reply(request->http, 200, json_incref(credential));
}
